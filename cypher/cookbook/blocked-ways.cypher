// The ways that are blocked now for a robot of this size in metres, since when, and by what.
// $robot_radius = 0.25
// $robot_height = 1.2
CALL () {
  MATCH (a:Place {scene: $scene})-[edge:CONNECTS {open: false}]->(b:Place)
  RETURN a, b, last(edge.closures) AS blocked_since, null AS obstacle, null AS obstacle_id
  UNION ALL
  MATCH (o:Obstruction {scene: $scene}) WHERE o.clearance < $robot_radius AND o.height < $robot_height
  MATCH (a:Place {scene: $scene, id: o.start}), (b:Place {scene: $scene, id: o.end})
  RETURN a, b, o.since AS blocked_since, coalesce(o.label, 'occupied space') AS obstacle, o.object AS obstacle_id
}
RETURN a.id AS start, a.room AS start_room, b.id AS end, b.room AS end_room, blocked_since, obstacle, obstacle_id
ORDER BY blocked_since DESC, start, end
