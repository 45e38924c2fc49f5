MATCH (r:Room {scene: $scene})
OPTIONAL MATCH (r)-[:ON_FLOOR]->(f)
RETURN r.id AS id, r.category AS category, r.name AS name, r.position AS position,
       r.last_visited.epochMillis AS last_visited, r.polygon AS polygon, r.area AS area, r.segmented AS segmented,
       CASE WHEN coalesce(r.level = f.level, r.level IS NULL AND f IS NULL) THEN r.level ELSE 'not its floor' END AS level
