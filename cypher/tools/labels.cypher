// Every label with its count of present objects that are not parts, most frequent first.
MATCH (o:Object {scene: $scene})
RETURN o.label AS label, count(CASE WHEN o.status = 'present' AND NOT (o)-[:PART_OF]->() THEN 1 END) AS present
ORDER BY present DESC, label
