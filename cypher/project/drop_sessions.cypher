CYPHER replan=skip
UNWIND $rows AS name
MATCH (s:Session {scene: $scene, name: name}) USING INDEX s:Session(scene, name)
DETACH DELETE s
