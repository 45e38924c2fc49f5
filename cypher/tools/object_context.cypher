// The attributes, notes, written text, supporting object and adjacent objects of each object in $ids.
UNWIND $ids AS id
MATCH (o:Object {scene: $scene, id: id})
RETURN id, o.attributes AS attributes, o.notes AS notes, o.text AS text,
       COLLECT { MATCH (o)-[:ON]->(support) RETURN support.label ORDER BY support.id }[0] AS on,
       COLLECT { MATCH (o)-[:NEXT_TO]-(other) RETURN DISTINCT other.label AS label ORDER BY label } AS next_to
