// Which kinds of object most often stand next to each other.
MATCH (a:Object {scene: $scene})-[:NEXT_TO]-(b:Object)
WHERE a.label < b.label OR (a.label = b.label AND a.id < b.id)
RETURN a.label AS one, b.label AS other, count(*) AS pairs
ORDER BY pairs DESC, one, other
