// Which rooms open into which, and where.
MATCH (a:Room {scene: $scene})-[door:ADJOINS]->(b:Room)
RETURN a.id AS one_id, coalesce(a.name, a.category) AS one, b.id AS other_id, coalesce(b.name, b.category) AS other,
       door.ways AS ways, door.open_ways AS open, door.position AS position
ORDER BY one_id, other_id
