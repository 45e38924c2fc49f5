MATCH (b:Obstruction {scene: $scene})
RETURN b.id AS id, b.start AS start, b.end AS end, b.object AS object, b.label AS label, b.position AS position,
       b.size AS size, b.yaw_deg AS yaw_deg, b.since.epochMillis AS since, b.clearance AS clearance,
       b.height AS height, b.segments AS segments
