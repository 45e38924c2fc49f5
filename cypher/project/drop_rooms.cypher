CYPHER replan=skip
UNWIND $rows AS id
MATCH (n:Room {scene: $scene, id: id}) USING INDEX n:Room(scene, id)
DETACH DELETE n
