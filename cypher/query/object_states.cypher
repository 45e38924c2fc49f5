// Every state of every object, oldest first. Times are Unix milliseconds.
MATCH (o:Object {scene: $scene})-[:WAS]->(s:State) USING INDEX o:Object(scene, id)
WHERE o.id IS NOT NULL
RETURN o.id AS id, o.label AS label, o.size AS size, o.yaw_deg AS yaw_deg, s.status AS status,
       s.position AS position, s.since.epochMillis AS since, s.until.epochMillis AS until
ORDER BY since, id, until
