// Pairs that may be one object: their boxes overlap, or they are of one kind, close, and no session saw both.
// $metres = 0.5
// Objects side by side, such as books, are not listed. Without boxes, any two of one kind within $metres are.
MATCH (a:Object {scene: $scene, status: 'present'})-[:NEXT_TO|ON]-(b:Object {status: 'present'})
WHERE a.id < b.id
WITH DISTINCT a, b, point.distance(a.position, b.position) AS metres, EXISTS { (a)-[:IS_A]->()<-[:IS_A]-(b) } AS same_kind,
     radians(a.yaw_deg) AS yaw, radians(b.yaw_deg - a.yaw_deg) AS turn,
     b.position.x - a.position.x AS dx, b.position.y - a.position.y AS dy
// The intersection of the boxes along a's axes. A side counts as at least 5 cm.
WITH *, [dx * cos(yaw) + dy * sin(yaw), dy * cos(yaw) - dx * sin(yaw), b.position.z - a.position.z] AS offsets,
     [side IN a.size | CASE WHEN side < 0.05 THEN 0.05 ELSE side END] AS a_sides,
     [side IN [sqrt((b.size[0] * cos(turn)) ^ 2 + (b.size[1] * sin(turn)) ^ 2),
               sqrt((b.size[0] * sin(turn)) ^ 2 + (b.size[1] * cos(turn)) ^ 2), b.size[2]] |
      CASE WHEN side < 0.05 THEN 0.05 ELSE side END] AS b_sides
WITH *, [i IN [0, 1, 2] | reduce(side = a_sides[i], bound IN [b_sides[i], (a_sides[i] + b_sides[i]) / 2 - abs(offsets[i])] |
           CASE WHEN bound < 0 THEN 0.0 WHEN bound < side THEN bound ELSE side END)] AS common_sides
WITH *, [sides IN [common_sides, a_sides, b_sides] | sides[0] * sides[1] * sides[2]] AS volumes
// Of the smaller box for one kind, and of the larger otherwise: a cushion is inside a sofa's box.
WITH *, CASE WHEN b.size IS NOT NULL THEN volumes[0] / volumes[CASE WHEN (volumes[1] < volumes[2]) = same_kind THEN 1 ELSE 2 END] END AS overlap
WHERE overlap >= 0.5
   OR same_kind AND metres <= $metres AND (overlap IS NULL OR NOT EXISTS { (a)-[:SEEN_IN]->()<-[:SEEN_IN]-(b) })
RETURN a.label AS label, a.id AS one, b.label AS other_label, b.id AS other, round(metres, 2) AS metres, round(overlap, 2) AS overlap
ORDER BY coalesce(overlap, 0) DESC, metres, one, other
