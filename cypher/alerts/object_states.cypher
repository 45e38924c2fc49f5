// For the objects $ids: the states that had not ended at $after, oldest first. A state `is_match` if it has $status and
// is in $rooms and in $bounds (min x, min y, max x, max y), which are optional. Objects without a match are omitted.
// `scene_time` is the end of the latest session. Times are Unix milliseconds.
CALL () {
    MATCH (s:Session {scene: $scene})
    RETURN coalesce(max(s.ended.epochMillis), 0) AS scene_time
}
CALL () {
    UNWIND $ids AS id
    MATCH (o:Object {scene: $scene, id: id}) USING INDEX o:Object(scene, id)
    MATCH (o)-[:WAS]->(state) WHERE state.until IS NULL OR state.until.epochMillis > $after
    WITH o, state, CASE
        WHEN state.status <> $status THEN false
        WHEN NOT ($bounds[0] <= state.position.x <= $bounds[2] AND $bounds[1] <= state.position.y <= $bounds[3]) THEN false
        WHEN $rooms IS NULL THEN true
        ELSE
// include query/is_state_in_rooms
    END AS is_match
    ORDER BY state.since, state.until
    WITH o, collect(state {
        is_match, .room, .picture, position: [state.position.x, state.position.y, state.position.z],
        since: state.since.epochMillis, until: state.until.epochMillis
    }) AS states
    WHERE any(entry IN states WHERE entry.is_match)
    RETURN collect(o {.id, .label, last_seen: o.last_seen.epochMillis, states}) AS objects
}
RETURN scene_time, objects
