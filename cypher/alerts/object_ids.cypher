// The ids of all objects or, with $only_changed, of those whose history may hold a change.
MATCH (o:Object {scene: $scene}) USING INDEX o:Object(scene, id)
WHERE o.id IS NOT NULL AND (NOT $only_changed OR o.appeared OR COUNT { (o)-[:WAS]->() } > 1)
RETURN collect(o.id) AS ids
