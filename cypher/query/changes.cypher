// Compares each state that began in ($since, $until], in Unix milliseconds, with the previous state of its object.
// $ids and $rooms are optional filters.
WITH datetime({epochMillis: $since}) AS since, datetime({epochMillis: $until}) AS until
MATCH (after:State {scene: $scene}) USING INDEX after:State(scene, since)
WHERE since < after.since <= until AND (after.until IS NULL OR after.until > after.since)
MATCH (o:Object)-[:WAS]->(after) WHERE $ids IS NULL OR o.id IN $ids
OPTIONAL MATCH (o)-[:WAS]->(before:State) WHERE before.since < after.since = before.until
// include query/classify_change
WHERE kind IS NOT NULL AND ($rooms IS NULL OR any(state IN [after, before] WHERE
// include query/is_state_in_rooms
))
RETURN kind, o.id AS id, o.label AS label, after.since AS time, after.position AS position, after.room AS room,
       CASE kind WHEN 'moved' THEN before.position END AS from_position,
       CASE kind WHEN 'moved' THEN before.room END AS from_room,
       CASE kind WHEN 'moved' THEN round(distance, 2) END AS distance
ORDER BY time, kind DESC, id
