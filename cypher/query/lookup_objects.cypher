// The objects in $ids, with their state histories up to $at (Unix milliseconds, or null for the present).
UNWIND $ids AS id
MATCH (o:Object {scene: $scene, id: id})
RETURN id, o.label AS label, o.confidence AS confidence, o.label_probability AS label_probability,
  CASE WHEN $at IS NULL THEN o.last_seen.epochMillis ELSE
    reduce(latest = 0, seen_ms IN [(o)-[s:SEEN_IN]->() WHERE s.first.epochMillis <= $at | s.last.epochMillis] |
      CASE WHEN seen_ms > latest THEN seen_ms ELSE latest END)
  END AS last_seen,
  [(o)-[:WAS]->(s) WHERE $at IS NULL OR s.since.epochMillis <= $at |
    [s.since.epochMillis, s.status, s.room, s.place, s.position.x, s.position.y, s.position.z,
     s.last_seen.epochMillis]] AS states,
  [(o)-[s:SEEN_IN]->() | [s.first.epochMillis, s.last.epochMillis]] AS sightings
