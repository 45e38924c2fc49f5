MATCH (o:Object {scene: $scene})
OPTIONAL MATCH (o)-[:IS_A]->(c {scene: $scene})
OPTIONAL MATCH (o)-[:IN_ROOM]->(r)
RETURN o.id AS id, o.label AS label, c.name AS concept, o.position AS position, o.size AS size, o.yaw_deg AS yaw_deg,
       o.confidence AS confidence, o.label_probability AS label_probability, o.detections AS detections, o.status AS status,
       o.first_seen.epochMillis AS first_seen, o.last_seen.epochMillis AS last_seen, o.last_session AS last_session,
       o.attributes AS attributes, o.notes AS notes, o.picture AS picture, o.room AS room, r.id AS room_id,
       o.place AS place, o.appeared AS appeared, o.names AS names, o.chances AS chances, o.embedding AS embedding,
       o.embedding_model AS embedding_model, o.text AS text,
       [(p)-[:SEES]->(o) | p.id] AS seen_from,
       [(o)-[:WAS]->(s) |
        [s.position, s.status, s.since.epochMillis, s.until.epochMillis, s.room, s.place, s.picture,
         s.last_seen.epochMillis]] AS states,
       [(o)-[seen_in:SEEN_IN]->(s) |
        [s.name, seen_in.count, seen_in.first.epochMillis, seen_in.last.epochMillis, seen_in.sightings, seen_in.spans]] AS seen_in
