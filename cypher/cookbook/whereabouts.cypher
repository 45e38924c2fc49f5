// Everywhere that the objects with this label have been.
// $label = "mug"
MATCH (o:Object {scene: $scene})-[:WAS]->(s:State)
WHERE toLower(o.label) = toLower($label)
RETURN o.id AS id, s.since AS since, s.until AS until, s.status AS status, s.room AS room, s.position AS position
ORDER BY id, since
