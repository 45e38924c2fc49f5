// Each room, with its level, its area in square metres, and its counts of places and objects.
MATCH (r:Room {scene: $scene})
RETURN r.id AS id, r.category AS category, r.name AS name, r.level AS level, r.area AS area,
       COUNT { (:Place)-[:IN_ROOM]->(r) } AS places,
       COUNT { (o:Object {status: 'present'})-[:IN_ROOM]->(r) WHERE NOT (o)-[:PART_OF]->() } AS objects
ORDER BY level, category, id
