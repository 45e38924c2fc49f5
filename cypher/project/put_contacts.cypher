CYPHER replan=skip
UNWIND $rows AS row
MATCH (a:Object {scene: $scene, id: row.subject}) USING INDEX a:Object(scene, id)
MATCH (b:Object {scene: $scene, id: row.object}) USING INDEX b:Object(scene, id)
FOREACH (_ IN CASE row.kind WHEN 'ON' THEN [1] END | CREATE (a)-[:ON]->(b) SET a.offset = $offset)
FOREACH (_ IN CASE row.kind WHEN 'PART_OF' THEN [1] END | CREATE (a)-[:PART_OF]->(b) SET a.offset = $offset)
FOREACH (_ IN CASE row.kind WHEN 'NEXT_TO' THEN [1] END | CREATE (a)-[:NEXT_TO]->(b))
