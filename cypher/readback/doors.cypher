MATCH (a:Room {scene: $scene})-[door:ADJOINS]->(b)
RETURN a.id AS start, b.id AS end, door.position AS position, door.ways AS ways, door.open_ways AS open_ways
