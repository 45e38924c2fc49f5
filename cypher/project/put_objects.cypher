// Creates new objects.
CYPHER replan=skip
UNWIND $rows AS row
CREATE (o:Object {
    scene: $scene, offset: $offset, id: row.id, label: row.label, size: row.size, yaw_deg: row.yaw_deg,
    confidence: row.confidence, label_probability: row.label_probability,
    detections: row.detections, status: row.status, last_session: row.last_session,
    attributes: row.attributes, notes: row.notes, picture: row.picture, room: row.room, place: row.place,
    appeared: row.appeared, names: row.names, chances: row.chances, embedding: row.embedding,
    embedding_model: row.embedding_model, text: row.text,
    position: point({x: row.position[0], y: row.position[1], z: row.position[2]}),
    first_seen: datetime({epochMillis: row.first_seen}),
    last_seen: datetime({epochMillis: row.last_seen})
})
// include project/link_object
