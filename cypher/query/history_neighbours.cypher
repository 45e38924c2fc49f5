// The states near $position, overlapping $since to $until (Unix ms), of the objects that touch object $id or share a viewpoint with it.
MATCH (o:Object {scene: $scene, id: $id})
CALL (o) {
    MATCH (o)-[:NEXT_TO|ON|PART_OF]-(other) RETURN other
    UNION
    MATCH (o)<-[:SEES]-()-[:SEES]->(other) RETURN other
}
MATCH (other)-[:WAS]->(s {status: 'present'})
WHERE other <> o AND point.distance(s.position, point({x: $position[0], y: $position[1], z: $position[2]})) < $distance
  AND coalesce(s.since.epochMillis < $until, true) AND coalesce(s.until.epochMillis > $since, true)
RETURN other.label AS label, [s.position.x, s.position.y, s.position.z] AS position, other.size AS size,
       s.since.epochMillis AS since, s.until.epochMillis AS until
