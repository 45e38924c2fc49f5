MATCH (o:Object {scene: $scene, id: $id})
RETURN [o.position.x, o.position.y, o.position.z] AS position, o.size AS size, o.yaw_deg AS yaw_deg
