// What is in each room, and how many. A part, such as a drawer, is not counted beside its whole.
MATCH (o:Object {scene: $scene, status: 'present'}) WHERE NOT (o)-[:PART_OF]->()
OPTIONAL MATCH (o)-[:IN_ROOM]->(r:Room)
RETURN r.level AS level, coalesce(r.name, r.category) AS room, r.id AS room_id, o.label AS label, count(*) AS count
ORDER BY level, room, room_id, count DESC, label
