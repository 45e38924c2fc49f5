// The `Match` fields of the rooms in $ids. `place` is the place nearest to the room's centre.
UNWIND $ids AS id
MATCH (r:Room {scene: $scene, id: id})
RETURN id, coalesce(r.name, r.category) AS label, r.position AS position, r.category AS room, r.level AS level,
  CASE WHEN $at IS NULL THEN r.last_visited END AS last_visited,
  COLLECT { MATCH (p:Place)-[:IN_ROOM]->(r) RETURN p.id ORDER BY point.distance(p.position, r.position), p.id LIMIT 1 }[0] AS place
