// The notes that people have left on objects.
MATCH (o:Object {scene: $scene})
UNWIND o.notes AS note
RETURN o.id AS id, o.label AS label, o.room AS room, note
ORDER BY id
