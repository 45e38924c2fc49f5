CYPHER replan=skip
UNWIND $rows AS id
MATCH (n:Place {scene: $scene, id: id}) USING INDEX n:Place(scene, id)
DETACH DELETE n
