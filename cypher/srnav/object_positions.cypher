// The current position of each object in $ids that is present and whose label was predicted by perception.
MATCH (o:Object {scene: $scene})-[:WAS]->(s:State {status: 'present'})
WHERE o.id IN $ids AND o.names IS NOT NULL AND s.until IS NULL
OPTIONAL MATCH (p:Place {scene: $scene, id: s.place}) WHERE p.kind <> 'stairs'
RETURN o.id AS id, s.position AS position, o.size AS size, o.yaw_deg AS yaw_deg, s.place AS place, o.room AS room,
       s.position.z - p.position.z AS height_above_place
ORDER BY o.id
