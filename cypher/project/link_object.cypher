// Creates the states and relationships that `row` lists for object `o`.
FOREACH (state IN row.states |
    CREATE (o)-[:WAS]->(:State {
        scene: $scene,
        position: point({x: state.position[0], y: state.position[1], z: state.position[2]}),
        status: state.status,
        since: datetime({epochMillis: state.since}),
        until: CASE WHEN state.until IS NOT NULL THEN datetime({epochMillis: state.until}) END,
        last_seen: CASE WHEN state.last_seen IS NOT NULL THEN datetime({epochMillis: state.last_seen}) END,
        room: state.room,
        place: state.place,
        picture: state.picture
    }))
// Many objects share each end node, and an index seek costs more than creating a relationship, so group by end node.
WITH collect({o: o, row: row}) AS objects
CALL (objects) {
    UNWIND objects AS entry
    WITH entry.row.concept AS name, collect(entry.o) AS linked
    MATCH (c:Concept {scene: $scene, name: name, kind: 'object'}) USING INDEX c:Concept(scene, name, kind)
    FOREACH (o IN linked | CREATE (o)-[:IS_A]->(c))
}
CALL (objects) {
    UNWIND objects AS entry
    WITH entry.row.room_id AS id, collect(entry.o) AS linked
    MATCH (r:Room {scene: $scene, id: id}) USING INDEX r:Room(scene, id)
    FOREACH (o IN linked | CREATE (o)-[:IN_ROOM]->(r))
}
CALL (objects) {
    UNWIND objects AS entry
    UNWIND entry.row.seen_from AS id
    WITH id, collect(entry.o) AS linked
    MATCH (p:Place {scene: $scene, id: id}) USING INDEX p:Place(scene, id)
    FOREACH (o IN linked | CREATE (p)-[:SEES]->(o))
}
CALL (objects) {
    UNWIND objects AS entry
    UNWIND entry.row.seen_in AS seen_in
    WITH seen_in.session AS name, collect([entry.o, seen_in]) AS linked
    MATCH (s:Session {scene: $scene, name: name}) USING INDEX s:Session(scene, name)
    UNWIND linked AS link
    WITH s, link[0] AS o, link[1] AS seen_in
    CREATE (o)-[:SEEN_IN {
        count: seen_in.times,
        first: datetime({epochMillis: seen_in.first}),
        last: datetime({epochMillis: seen_in.last}),
        sightings: seen_in.sightings,
        spans: seen_in.spans
    }]->(s)
}
