MATCH (s:Session {scene: $scene})
WITH s ORDER BY s.ended DESC LIMIT $limit
RETURN s.name AS name, s.started.epochMillis AS started, s.ended.epochMillis AS ended
