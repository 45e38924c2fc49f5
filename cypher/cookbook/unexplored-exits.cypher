// Places that were seen but never visited: stairs and doors first.
MATCH (p:Place {scene: $scene, visited: false})
OPTIONAL MATCH (p)-[:CONNECTS {open: true}]-(from:Place {visited: true})
WITH p, collect(DISTINCT from.room) AS from_rooms
RETURN p.id AS id, p.kind AS kind, p.level AS level, p.position AS position, from_rooms, p.abandoned AS abandoned
ORDER BY CASE kind WHEN 'stairs' THEN 0 WHEN 'room_entry' THEN 1 WHEN 'intersection' THEN 2 ELSE 3 END, id
