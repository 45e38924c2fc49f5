// How many of each kind of object, with synonyms counted together and without parts.
MATCH (o:Object {scene: $scene, status: 'present'})-[:IS_A]->(c:Concept) WHERE NOT (o)-[:PART_OF]->()
RETURN c.name AS kind, count(*) AS count, collect(DISTINCT o.label) AS labels
ORDER BY count DESC, kind
