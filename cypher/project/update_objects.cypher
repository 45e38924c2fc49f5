// Updates existing objects. A row lists only the states and relationships to create and, in `old`, those to delete.
CYPHER replan=skip
UNWIND $rows AS row
MATCH (o:Object {scene: $scene, id: row.id}) USING INDEX o:Object(scene, id)
SET o += row {
    .label, .size, .yaw_deg, .confidence, .label_probability, .detections, .status,
    .last_session, .attributes, .notes, .picture, .room,
    .place, .appeared, .names, .chances, .embedding, .embedding_model, .text,
    offset: $offset,
    position: point({x: row.position[0], y: row.position[1], z: row.position[2]}),
    first_seen: datetime({epochMillis: row.first_seen}),
    last_seen: datetime({epochMillis: row.last_seen})
}
WITH o, row
CALL (o, row) {
    UNWIND row.old.states_since AS since
    MATCH (o)-[:WAS]->(state) WHERE state.since.epochMillis >= since
    DETACH DELETE state
}
CALL (o, row) {
    UNWIND row.old.sessions AS name
    MATCH (s:Session {scene: $scene, name: name}) USING INDEX s:Session(scene, name)
    WITH DISTINCT o, s  // with both ends bound, the expansion starts from the node with fewer relationships
    MATCH (o)-[seen_in:SEEN_IN]->(s)
    DELETE seen_in
}
CALL (o, row) {
    WITH o, row WHERE row.old.places <> []
    MATCH (p)-[sees:SEES]->(o) WHERE p.id IN row.old.places
    DELETE sees
}
CALL (o, row) {
    WITH o WHERE row.old.room
    MATCH (o)-[in_room:IN_ROOM]->()
    DELETE in_room
}
CALL (o, row) {
    WITH o WHERE row.concept IS NOT NULL
    MATCH (o)-[is_a:IS_A]->()
    DELETE is_a
}
// include project/link_object
