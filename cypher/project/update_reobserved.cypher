// The fast path for most frames, which only revisit known places and objects:
// one round trip, including the compare-and-set.
// include project/compare_and_set
WITH s
CALL () {
    UNWIND $sessions AS row
    MATCH (session:Session {scene: $scene, name: row.name}) USING INDEX session:Session(scene, name)
    SET session.ended = datetime({epochMillis: row.ended})
}
CALL () {
    UNWIND $places AS row
    MATCH (p:Place {scene: $scene, id: row.id}) USING INDEX p:Place(scene, id)
    SET p.last_visited = datetime({epochMillis: row.last_visited})
}
CALL () {
    UNWIND $rooms AS row
    MATCH (r:Room {scene: $scene, id: row.id}) USING INDEX r:Room(scene, id)
    SET r.last_visited = datetime({epochMillis: row.last_visited})
}
CALL () {
    UNWIND $rows AS row
    MATCH (o:Object {scene: $scene, id: row.id}) USING INDEX o:Object(scene, id)
    WITH o, row,
         point({x: row.position[0], y: row.position[1], z: row.position[2]}) AS position,
         datetime({epochMillis: row.last_seen}) AS last,
         head([(o)-[:WAS]->(state) WHERE state.until IS NULL | state]) AS state,
         head([(o)-[seen_in:SEEN_IN]->(session) WHERE session.name = o.last_session | seen_in]) AS seen_in
    SET o += row {.size, .yaw_deg, .confidence, .label_probability, .detections,
                  position, last_seen: last, offset: $offset},
        state.position = position,
        seen_in += row {.count, .spans, last}
}
RETURN true AS advanced
