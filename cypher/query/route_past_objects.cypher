// The bounding boxes at $at (Unix milliseconds) of the objects that have moved or gone missing since.
MATCH (o:Object)-[:WAS]->(s:State {scene: $scene}) USING INDEX s:State(scene, until)
WHERE s.until > datetime({epochMillis: $at}) AND s.since.epochMillis <= $at AND s.status = 'present'
  AND o.size IS NOT NULL
RETURN o.id AS id, o.label AS label, head([(o)-[:IS_A]->(c) | c.name]) AS concept, s.position AS position,
       o.size AS size, o.yaw_deg AS yaw_deg
