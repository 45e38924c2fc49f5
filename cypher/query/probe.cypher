OPTIONAL MATCH (n) WITH n LIMIT 1
RETURN size(keys(n)) AS properties
