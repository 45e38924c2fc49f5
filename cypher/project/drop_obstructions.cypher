CYPHER replan=skip
UNWIND $rows AS id
MATCH (b:Obstruction {scene: $scene, id: id}) USING INDEX b:Obstruction(scene, id)
DELETE b
