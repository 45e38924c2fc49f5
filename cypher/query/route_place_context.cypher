// The kind, level, room and landmark labels of the places in $ids, which are in route order, for directions.
// A place may observe objects through a door, but only those in its own room are landmarks. A doorway may have no room.
UNWIND $ids AS id
MATCH (p:Place {scene: $scene, id: id}) USING INDEX p:Place(scene, id)
OPTIONAL MATCH (p)-[:IN_ROOM]->(r:Room)
WITH p, r, COLLECT {
  MATCH (p)-[:SEES]->(o) WHERE CASE WHEN r IS NULL THEN o.room IS NULL ELSE EXISTS { (o)-[:IN_ROOM]->(r) } END
  RETURN o.label
} AS room_labels
WITH collect(p {
  .id, .kind, .level, objects: [label IN p.objects WHERE label IN room_labels], room: coalesce(r.name, p.room), room_id: r.id
}) AS places, collect(CASE WHEN r IS NOT NULL THEN {id: p.id, room: r} END) AS stops
// A way from one doorway to the next may cross a room that has no place on the route: the one that adjoins both rooms.
WITH places, COLLECT {
  UNWIND range(1, size(stops) - 1) AS index
  WITH stops[index].id AS id, stops[index - 1].room AS previous, stops[index].room AS next
  // CASE fixes the order of evaluation: comparing a corridor with itself would read all of its relationships.
  WHERE CASE WHEN previous = next THEN false ELSE NOT EXISTS { (previous)-[:ADJOINS]-(next) } END
  MATCH (previous)-[:ADJOINS]-(between)-[:ADJOINS]-(next)
  WITH id, between ORDER BY between.id
  WITH id, collect(between)[0] AS between
  RETURN {id: id, room: [between.id, coalesce(between.name, between.category)]}
} AS crossings
RETURN [place IN places | place {.*, crossed_room: head([item IN crossings WHERE item.id = place.id | item.room])}] AS places
