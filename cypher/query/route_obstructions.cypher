// The obstacles that block a robot of $radius and $height (metres), each with the segments that it obstructs.
// With $at (Unix milliseconds), only those that were already there.
MATCH (b:Obstruction {scene: $scene}) USING INDEX b:Obstruction(scene, clearance)
WHERE b.clearance < $radius AND b.height < $height AND ($at IS NULL OR b.since.epochMillis <= $at)
WITH b ORDER BY b.id
UNWIND b.segments AS vertex
RETURN b.object AS object, b.label AS label, b.position AS position, b.size AS size, b.yaw_deg AS yaw_deg,
       collect(vertex) AS segments
