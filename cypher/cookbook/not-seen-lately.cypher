// What has not been seen for some days, counted back from the end of the last session.
// $days = 7
MATCH (s:Session {scene: $scene})
WITH max(s.ended) AS latest
MATCH (o:Object {scene: $scene})
WITH o, (latest.epochMillis - o.last_seen.epochMillis) / 86400000.0 AS days
WHERE days >= $days
RETURN o.id AS id, o.label AS label, o.room AS room, o.status AS status, o.last_seen AS last_seen, round(days, 1) AS days
ORDER BY last_seen, id
