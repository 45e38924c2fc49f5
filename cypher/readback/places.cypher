MATCH (p:Place {scene: $scene})
OPTIONAL MATCH (p)-[:IN_ROOM]->(r)
RETURN p.id AS id, p.kind AS kind, p.position AS position, p.visited AS visited, p.abandoned AS abandoned,
       p.room AS room, r.id AS room_id, p.level AS level, p.objects AS objects, p.since.epochMillis AS since,
       p.spots AS spots, p.last_visited.epochMillis AS last_visited
