// A room, its objects grouped by label, without parts, and the rooms to which an open way leads.
MATCH (r:Room {scene: $scene, id: $id})
CALL (r) {
    MATCH (o:Object)-[:IN_ROOM]->(r) WHERE NOT (o)-[:PART_OF]->()
    WITH o ORDER BY o.id
    WITH o.status AS status, o.label AS label, collect(o.id) AS ids
    ORDER BY size(ids) DESC, label
    WITH status, {label: label, count: size(ids), ids: ids[..$ids_per_label]} AS label_group
    RETURN collect(CASE status WHEN 'present' THEN label_group END) AS objects,
           collect(CASE status WHEN 'missing' THEN label_group END) AS missing
}
RETURN r.id AS id, r.category AS category, r.name AS name, r.level AS level, r.position AS position, objects, missing,
    r.last_visited AS last_visited,
    COLLECT {
        MATCH (r)-[door:ADJOINS]-(other) WHERE door.open_ways > 0
        RETURN DISTINCT coalesce(other.name, other.category) + ' ' + other.id AS room ORDER BY room
    } AS adjoins,
    COLLECT {
        MATCH (other:Room {scene: $scene, category: r.category}) WHERE other <> r RETURN other.id ORDER BY other.id
    } AS others_like_it
