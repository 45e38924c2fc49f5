// All objects with their current state, or their state at $at (Unix milliseconds).
MATCH (o:Object {scene: $scene}) USING INDEX o:Object(scene, id)
WHERE o.id IS NOT NULL
CALL (o) {
  WITH o WHERE $at IS NULL
  RETURN o AS state, o.last_seen AS last_seen, true AS current
  UNION ALL
  WITH o WHERE $at IS NOT NULL
  MATCH (o)-[:WAS]->(s:State)
  WHERE s.since.epochMillis <= $at AND (s.until IS NULL OR $at < s.until.epochMillis)
  RETURN CASE WHEN s.until IS NULL THEN o ELSE s END AS state,
         CASE WHEN o.last_seen.epochMillis <= $at THEN o.last_seen END AS last_seen, s.until IS NULL AS current
}
OPTIONAL MATCH (o)-[:IN_ROOM]->(r:Room) WHERE current
RETURN o.id AS id, o.label AS label, state.status AS status, state.position AS position, o.size AS size,
       o.yaw_deg AS yaw_deg, o.confidence AS confidence, o.label_probability AS label_probability,
       o.first_seen.epochMillis AS first_seen,
       last_seen.epochMillis AS last_seen, o.attributes AS attributes, state.room AS room, r.id AS room_id,
       state.place AS place
ORDER BY id
