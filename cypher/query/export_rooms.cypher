MATCH (r:Room {scene: $scene})
RETURN r.id AS id, r.category AS category, r.name AS name, r.level AS level, r.position AS position
ORDER BY level, category, id
