// Each room's polygon, smallest first. A room without places is on the floor that is nearest to its polygon.
MATCH (r:Room {scene: $scene}) WHERE r.id IS NOT NULL AND r.polygon IS NOT NULL
RETURN r.id AS room, [vertex IN r.polygon | [vertex.x, vertex.y]] AS ring,
       coalesce(r.level, head(COLLECT {
           MATCH (f:Floor {scene: $scene}) WHERE f.level IS NOT NULL RETURN f.level ORDER BY abs(f.elevation - r.polygon[0].z)
       }), 1) AS level
ORDER BY r.area, room
