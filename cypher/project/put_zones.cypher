CYPHER replan=skip
UNWIND $rows AS row
MERGE (z:Zone {scene: $scene, name: row.name})
SET z += row {.min_z, .max_z, .keep_out, offset: $offset},
    z.polygon = [vertex IN row.polygon | point({x: vertex[0], y: vertex[1]})],
    z.since = datetime({epochMillis: row.since})
