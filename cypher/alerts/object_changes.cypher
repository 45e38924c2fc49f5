// For each [id, time] of $objects: the object's changes after that time, and its current state even if that is no change.
// Times are Unix milliseconds.
UNWIND $objects AS entry
MATCH (o:Object {scene: $scene, id: entry[0]}) USING INDEX o:Object(scene, id)
WITH o, entry[1] AS start, COLLECT {
    MATCH (o)-[:WAS]->(state) WHERE state.until IS NULL OR state.until > state.since
    RETURN state ORDER BY state.since
} AS states
UNWIND [index IN range(0, size(states) - 1) WHERE index = size(states) - 1 OR states[index].since.epochMillis > start] AS index
WITH o, states[index].until IS NULL AS is_current, states[index] AS after,
     CASE WHEN index > 0 THEN states[index - 1] END AS before,
     CASE WHEN index > 1 THEN states[index - 2] END AS earlier
// include query/classify_change
WHERE kind IS NOT NULL OR is_current
RETURN kind, o.id AS id, o.label AS label, after.since.epochMillis AS time, after.position AS position,
       after.room AS room, after.place AS place, after.picture AS after_picture,
       before.position AS from_position, before.room AS from_room, before.place AS from_place,
       CASE WHEN kind = 'moved' AND before.status = 'missing' THEN earlier.picture ELSE before.picture END AS before_picture,
       is_current, after.status AS status, o.last_seen.epochMillis AS last_seen,
       // A new object may yet turn out to be another of its concept, which has not been detected since.
       CASE WHEN is_current AND kind = 'appeared' AND before IS NULL THEN EXISTS {
           MATCH (o)-[:IS_A]->()<-[:IS_A]-(other) WHERE other.status = 'present' AND other.last_seen < after.since
       } ELSE false END AS may_have_moved
ORDER BY time, id
