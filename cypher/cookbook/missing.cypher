// What was looked for and not found, and where it last was.
MATCH (o:Object {scene: $scene, status: 'missing'})-[:WAS]->(s:State)
WHERE s.until IS NULL
RETURN o.id AS id, o.label AS label, o.room AS room, o.position AS position, o.last_seen AS last_seen, s.since AS missing_since
ORDER BY missing_since DESC, id
