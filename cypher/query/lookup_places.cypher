// The `Match` fields of the places in $ids.
UNWIND $ids AS id
MATCH (p:Place {scene: $scene, id: id})
RETURN id, p.kind AS label, p.position AS position, p.room AS room, p.level AS level, id AS place,
  CASE WHEN $at IS NULL THEN p.last_visited END AS last_visited
