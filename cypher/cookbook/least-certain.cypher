// The objects with the least evidence: the first to check.
// $limit = 20
MATCH (o:Object {scene: $scene, status: 'present'})-[seen_in:SEEN_IN]->(:Session)
RETURN o.id AS id, o.label AS label, o.room AS room, round(o.confidence, 3) AS confidence,
       o.label_probability AS label_probability, sum(seen_in.count) AS detections
ORDER BY confidence, label_probability, detections, id
LIMIT $limit
