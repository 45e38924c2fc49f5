// Everything in the graph that determines the poses and times of each session's frames.
MATCH (s:Session {scene: $scene})
RETURN s.name AS name, s.alignment AS alignment, [s.yaw_deg, s.translation, s.mends] AS corrections
