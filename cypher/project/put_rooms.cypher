CYPHER replan=skip
UNWIND $rows AS row
MERGE (r:Room {scene: $scene, id: row.id})
SET r += row {.category, .name, .level, .area, .segmented, offset: $offset},
    r.polygon = [vertex IN row.polygon | point({x: vertex[0], y: vertex[1], z: vertex[2]})],
    r.last_visited = CASE WHEN row.last_visited IS NOT NULL THEN datetime({epochMillis: row.last_visited}) END,
    r.position = point({x: row.position[0], y: row.position[1], z: row.position[2]})
WITH r, row
CALL (r) { MATCH (r)-[old:ON_FLOOR]->() DELETE old }
WITH r, row
MATCH (f:Floor {scene: $scene, level: row.level}) USING INDEX f:Floor(scene, level)
CREATE (r)-[:ON_FLOOR]->(f)
