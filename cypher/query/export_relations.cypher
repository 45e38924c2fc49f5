// The ON and NEXT_TO relations. They are stored only for the present, so at $at both objects must be where they are now.
MATCH (a:Object {scene: $scene})-[edge:ON|NEXT_TO]->(b:Object) USING INDEX a:Object(scene, id)
WHERE a.id IS NOT NULL
  AND ($at IS NULL OR all(o IN [a, b] WHERE EXISTS { (o)-[:WAS]->(s) WHERE s.until IS NULL AND s.since.epochMillis <= $at }))
RETURN a.id AS subject, b.id AS object, type(edge) AS kind
ORDER BY subject, object
