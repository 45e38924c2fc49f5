CYPHER replan=skip
UNWIND $rows AS key
MATCH (a:Object {scene: $scene, id: key[0]}) USING INDEX a:Object(scene, id)
FOREACH (edge IN [(a)-[edge:ON|NEXT_TO|PART_OF]->(b) WHERE b.id = key[1] | edge] | DELETE edge)
