// Every object with this label or kind, and where it is.
// $label = "chair"
MATCH (o:Object {scene: $scene})-[:IS_A]->(c:Concept)
WHERE toLower($label) IN [toLower(o.label), c.name]
RETURN o.id AS id, o.label AS label, o.status AS status, o.room AS room, o.position AS position, o.last_seen AS last_seen
ORDER BY status DESC, last_seen DESC, id
