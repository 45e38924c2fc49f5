// Objects that do not fit their room or their neighbours and, given a $target, the rooms that seem to lack one.
// $target = null
// $all = false
// $look = null
// SR-Nav's equation 7. It needs priors in the scene: `scenemem priors load`. $all also lists the objects that fit. To classify one
// observation instead of the stored objects, pass $look as {position: [x, y, z], room, detected}; add `session` to use only its objects.
MATCH (kind:Concept {scene: $scene, kind: 'object'})
WHERE $target IS NULL OR kind.name = toLower($target)
CALL (kind) {
  MATCH (kind)-[prior:RELATES]->(room:Concept {kind: 'room'})
  WHERE prior.confidence >= 0.25
  WITH room ORDER BY prior.confidence DESC, room.name
  RETURN collect(room.name) AS expected
}
CALL (kind) {
  MATCH (kind)-[prior:RELATES]-(related_concept:Concept {kind: 'object'})
  WHERE prior.confidence >= 0.25
  WITH related_concept, prior, CASE prior.direction WHEN 'above' THEN 1 WHEN 'below' THEN -1 ELSE 0 END AS z_sign
  RETURN collect({
    related_concept: related_concept, confidence: prior.confidence, max_distance: coalesce(1.5 * prior.distance + 0.3, 3.0),
    z_sign: CASE startNode(prior) WHEN kind THEN z_sign ELSE -z_sign END
  }) AS priors
}
WITH * WHERE size(expected) + size(priors) > 0
CALL (priors) {
  UNWIND priors AS prior
  WITH prior, prior.related_concept AS related_concept
  MATCH (related_concept)<-[:IS_A]-(o:Object {scene: $scene, status: 'present'})
  WHERE $look.session IS NULL OR EXISTS { (o)-[:SEEN_IN]->(:Session {name: $look.session}) }
  RETURN collect(prior {.confidence, .max_distance, .z_sign, id: o.id, label: o.label, position: o.position,
                        room_id: head([(o)-[:IN_ROOM]->(own_room) | own_room.id])}) AS related
}
CALL (kind, expected) {
  MATCH (kind)<-[:IS_A]-(o:Object {scene: $scene, status: 'present'}) WHERE $look IS NULL
  RETURN o.id AS id, o.label AS label, o.position AS position, o.room AS room, true AS detected,
         head([(o)-[:IN_ROOM]->(own_room) | own_room.id]) AS room_id
  UNION ALL
  MATCH (r:Room {scene: $scene})
  WHERE $look IS NULL AND $target IS NOT NULL AND r.id IS NOT NULL AND toLower(r.category) IN expected
    AND NOT EXISTS { (r)<-[:IN_ROOM]-(:Object {status: 'present'})-[:IS_A]->(kind) }
  RETURN r.id AS id, kind.name AS label, r.position AS position, r.category AS room, false AS detected, null AS room_id
  UNION ALL
  UNWIND [look IN [$look] WHERE look IS NOT NULL] AS look
  RETURN null AS id, kind.name AS label, point({x: look.position[0], y: look.position[1], z: look.position[2]}) AS position,
         look.room AS room, look.detected AS detected, null AS room_id
}
WITH *, CASE WHEN detected OR id IS NULL THEN [] ELSE
  COLLECT { MATCH (:Room {scene: $scene, id: id})<-[:IN_ROOM]-(o:Object) RETURN o.id }
END AS contents
WITH id, label, position, room, detected, expected, priors,
  [o IN related WHERE CASE
    // A prior's distance is typical, so a stored object is not doubted because its room is large.
    WHEN detected THEN (point.distance(o.position, position) <= o.max_distance OR o.room_id = room_id)
                       AND o.z_sign * (position.z - o.position.z) > -0.01 AND o.id <> coalesce(id, '')
    WHEN id IS NULL THEN point.distance(o.position, position) <= o.max_distance
    ELSE o.id IN contents
  END] AS context_objects,
  // A room category that has no prior is evidence neither way.
  size(expected) > 0 AND NOT toLower(room) IN expected
    AND EXISTS { (:Concept {scene: $scene, name: toLower(room), kind: 'room'})-[:RELATES]-() } AS wrong_room
WITH *, CASE WHEN wrong_room THEN 'room' WHEN size(priors) > 0 AND size(context_objects) = 0 THEN 'neighbours' END AS misfit
WITH *, CASE WHEN NOT detected THEN 'miss' WHEN misfit IS NULL THEN 'true' ELSE 'false positive' END AS class
WHERE CASE class WHEN 'miss' THEN misfit IS NULL WHEN 'true' THEN $all ELSE true END
RETURN id, label, class, misfit, room, expected, COLLECT { UNWIND context_objects AS o RETURN DISTINCT o.label ORDER BY o.label } AS neighbours,
       reduce(best = 0.0, o IN context_objects | CASE WHEN o.confidence > best THEN o.confidence ELSE best END) AS support, position
ORDER BY class, misfit DESC, label, id
