MATCH (o:Object {scene: $scene}) USING INDEX o:Object(scene, id)
WHERE o.id IS NOT NULL
RETURN count(o) AS count
