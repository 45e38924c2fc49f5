CYPHER replan=skip
UNWIND $rows AS row
MERGE (b:Obstruction {scene: $scene, id: row.id})
SET b += row {.start, .end, .object, .label, .size, .yaw_deg, .clearance, .height},
    b.position = point({x: row.position[0], y: row.position[1], z: row.position[2]}),
    b.segments = [vertex IN row.segments | point({x: vertex[0], y: vertex[1], z: vertex[2]})],
    b.since = datetime({epochMillis: row.since})
