// The changed rows of the LookupCache, as columns. collect() skips null, so no column value may be null.
// include follow/since
CALL (since) {
  MATCH (r:Room {scene: $scene}) USING INDEX r:Room(scene, offset) WHERE r.offset >= since
  RETURN {
    id: collect(r.id), category: collect(r.category), name: collect(coalesce(r.name, '')),
    level: collect(coalesce(r.level, 0)), position: collect([r.position.x, r.position.y, r.position.z])
  } AS rooms
}
CALL (since) {
  MATCH (p:Place {scene: $scene}) USING INDEX p:Place(scene, offset) WHERE p.offset >= since
  RETURN {
    id: collect(p.id), kind: collect(p.kind), position: collect([p.position.x, p.position.y, p.position.z]),
    room: collect(coalesce(head([(p)-[:IN_ROOM]->(r) | r.id]), '')), level: collect(p.level),
    since: collect(p.since.epochMillis), edges: collect([(p)-[:CONNECTS]->(neighbor) | neighbor.id])
  } AS places
}
CALL (since) {
  MATCH (o:Object {scene: $scene}) USING INDEX o:Object(scene, offset) WHERE o.offset >= since
  RETURN {
    id: collect(o.id), label: collect(o.label), looks: collect(o.attributes), text: collect(coalesce(o.text, '')),
    position: collect([o.position.x, o.position.y, o.position.z]), size: collect(coalesce(o.size, [0, 0, 0])),
    yaw_deg: collect(o.yaw_deg), room: collect(coalesce(head([(o)-[:IN_ROOM]->(r) | r.id]), '')),
    place: collect(coalesce(o.place, '')), missing: collect(o.status = 'missing'), confidence: collect(o.confidence),
    label_probability: collect(o.label_probability), moved: collect(COUNT { (o)-[:WAS]->() } > 1),
    sightings: collect(o.detections), since: collect(o.first_seen.epochMillis),
    last_seen: collect(o.last_seen.epochMillis), notes: collect(o.notes),
    on: collect([(o)-[:ON|PART_OF]->(base) | base.id]), wholes: collect([(o)-[:PART_OF]->(whole) | whole.id]),
    label_candidates: collect(CASE WHEN o.names IS NOT NULL THEN [o.id, o.names, o.chances] END),
    embeddings: collect(CASE WHEN o.embedding IS NOT NULL THEN [o.id, o.embedding_model, o.embedding, o.picture] END)
  } AS objects
}
CALL (since) {
  MATCH (l:Lesson {scene: $scene}) USING INDEX l:Lesson(scene, name) WHERE l.name IS NOT NULL AND l.offset >= since
  RETURN {id: collect(l.name), name: collect(l.name), embeddings: collect([l.name, l.embedding_model, l.embedding])} AS exemplars
}
RETURN since, removed, rooms, places, objects, exemplars
