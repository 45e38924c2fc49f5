// The present object nearest to $position, if it is within $max_distance metres, that has the $id or one of $concepts.
// An object with a broader label matches if one of $concepts has a class probability of at least $min_probability.
MATCH (c:Concept {scene: $scene, kind: 'object'})<-[:IS_A]-(o:Object {scene: $scene, status: 'present'})
WHERE c.name IN $concepts OR o.id = $id
  OR any(index IN range(0, size(coalesce(o.names, [])) - 1)
         WHERE o.names[index] IN $concepts AND o.chances[index] >= $min_probability)
WITH o, c, point.distance(o.position, point({x: $position[0], y: $position[1], z: $position[2]})) AS distance
WHERE distance <= $max_distance
RETURN o.id AS id, c.name AS concept, o.room AS room
ORDER BY distance LIMIT 1
