// Deletes one batch of a scene. Relationships go first, with their own limit: one Session node may have more than fit
// in a transaction.
MATCH (n:Object|State|Place|Room|Floor|Session|Concept|Lesson|Zone|Obstruction {scene: $scene})
WITH n LIMIT $max_nodes
WITH collect(n) AS nodes
CALL (nodes) {
    UNWIND nodes AS n
    MATCH (n)-[edge]-()
    WITH edge LIMIT $max_relationships
    DELETE edge
    RETURN count(*) = $max_relationships AS has_more_edges
}
FOREACH (n IN CASE WHEN NOT has_more_edges THEN nodes END | DELETE n)
RETURN has_more_edges OR size(nodes) = $max_nodes AS has_more
