CYPHER replan=skip
UNWIND $rows AS name
MATCH (z:Zone {scene: $scene, name: name}) USING INDEX z:Zone(scene, name)
DELETE z
