// The places in $ids, each with the objects that it is the nearest viewpoint of, and their present states (Unix ms).
UNWIND $ids AS id
MATCH (p:Place {scene: $scene, id: id}) USING INDEX p:Place(scene, id)
WHERE NOT p.abandoned
RETURN id, p.room AS room, p.since.epochMillis AS since, p.last_visited.epochMillis AS last_visited,
  [(p)-[:SEES]->(o) WHERE o.place = id | [
    o.id, o.position, o.last_seen.epochMillis,
    [(o)-[:WAS]->(s {status: 'present'}) | [s.since.epochMillis, s.last_seen.epochMillis, s.until.epochMillis]]
  ]] AS objects
