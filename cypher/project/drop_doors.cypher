CYPHER replan=skip
UNWIND $rows AS key
MATCH (a:Room {scene: $scene, id: key[0]}) USING INDEX a:Room(scene, id)
FOREACH (edge IN [(a)-[edge:ADJOINS]->(b) WHERE b.id = key[1] | edge] | DELETE edge)
