CYPHER replan=skip
UNWIND $rows AS row
MERGE (f:Floor {scene: $scene, level: row.level})
SET f.elevation = row.elevation
