CYPHER replan=skip
UNWIND $rows AS id
MATCH (o:Object {scene: $scene, id: id}) USING INDEX o:Object(scene, id)
CALL (o) { MATCH (o)-[:WAS]->(state) DETACH DELETE state }
DETACH DELETE o
