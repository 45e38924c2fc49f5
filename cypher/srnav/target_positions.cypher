// The current positions of $target objects, then their former positions (with a null id), latest first.
MATCH (:Concept {scene: $scene, name: $target, kind: 'object'})<-[:IS_A]-(o:Object {scene: $scene})-[:WAS]->(s:State {status: 'present'})
OPTIONAL MATCH (p:Place {scene: $scene, id: s.place}) WHERE p.kind <> 'stairs'
WITH o, s, p, s.until IS NULL AS is_current
RETURN CASE WHEN is_current THEN o.id END AS id, s.position AS position, o.size AS size, o.yaw_deg AS yaw_deg,
       s.place AS place, CASE WHEN is_current THEN o.room END AS room, o.names IS NOT NULL AS has_predicted_label,
       s.position.z - p.position.z AS height_above_place
ORDER BY is_current DESC, s.until DESC, o.id
