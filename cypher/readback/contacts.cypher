MATCH (a:Object {scene: $scene})-[edge:ON|NEXT_TO|PART_OF]->(b)
RETURN a.id AS subject, b.id AS object, type(edge) AS kind
