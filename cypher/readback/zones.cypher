MATCH (z:Zone {scene: $scene}) USING INDEX z:Zone(scene, name)
WHERE z.name IS NOT NULL
RETURN z.name AS name, [vertex IN z.polygon | [vertex.x, vertex.y]] AS polygon, z.min_z AS min_z, z.max_z AS max_z,
       z.keep_out AS keep_out, z.since.epochMillis AS since
ORDER BY name
