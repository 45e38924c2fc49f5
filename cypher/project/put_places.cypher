CYPHER replan=skip
UNWIND $rows AS row
MERGE (p:Place {scene: $scene, id: row.id})
SET p += row {.kind, .visited, .abandoned, .room, .level, .objects, offset: $offset},
    p.position = point({x: row.position[0], y: row.position[1], z: row.position[2]}),
    p.spots = [waypoint IN row.spots | point({x: waypoint[0], y: waypoint[1], z: waypoint[2]})],
    p.last_visited = CASE WHEN row.last_visited IS NOT NULL THEN datetime({epochMillis: row.last_visited}) END,
    p.since = datetime({epochMillis: row.since})
WITH p, row
CALL (p) { MATCH (p)-[old:IN_ROOM]->() DELETE old }
WITH p, row
MATCH (r:Room {scene: $scene, id: row.room_id}) USING INDEX r:Room(scene, id)
CREATE (p)-[:IN_ROOM]->(r)
