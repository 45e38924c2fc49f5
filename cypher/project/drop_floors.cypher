CYPHER replan=skip
UNWIND $rows AS level
MATCH (f:Floor {scene: $scene, level: level}) USING INDEX f:Floor(scene, level)
DETACH DELETE f
