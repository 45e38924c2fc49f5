// The full state history of each object that has ever moved or gone missing.
MATCH (o:Object)-[:WAS]->(ended:State {scene: $scene}) USING INDEX ended:State(scene, until)
WHERE ended.until IS NOT NULL
WITH DISTINCT o
RETURN o.id AS id, o.last_seen.epochMillis AS last_seen,
  [(o)-[:WAS]->(s) | [s.since.epochMillis, s.status, s.room, s.place, s.position.x, s.position.y, s.position.z,
    s.last_seen.epochMillis]] AS states,
  [(o)-[s:SEEN_IN]->() | [s.first.epochMillis, s.last.epochMillis]] AS sightings
