// The changed places, with their traversable edges. A full load uses route_place_graph, which is faster.
// include follow/since
RETURN since, removed, COLLECT {
  MATCH (p:Place {scene: $scene}) USING INDEX p:Place(scene, offset)
  WHERE p.offset >= CASE since WHEN 0 THEN null ELSE since END
  RETURN {
    id: p.id, position: [p.position.x, p.position.y, p.position.z],
    waypoints: [vertex IN p.spots | [vertex.x, vertex.y, vertex.z]],
    edges: [
      (p)-[edge:CONNECTS]->(neighbour) WHERE edge.open |
      [neighbour.id, [vertex IN edge.via | [vertex.x, vertex.y, vertex.z]]]
    ]
  }
} AS places
