// What was where at a past time.
// $time = "2100-01-01T00:00:00Z"
MATCH (o:Object {scene: $scene})-[:WAS]->(s:State {status: 'present'})
WHERE s.since <= datetime($time) AND (s.until IS NULL OR datetime($time) < s.until)
RETURN o.id AS id, o.label AS label, s.room AS room, s.position AS position
ORDER BY room, label, id
