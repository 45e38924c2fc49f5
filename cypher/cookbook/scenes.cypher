// Each scene, with its counts of sessions, rooms, places and objects.
MATCH (s:Scene)
RETURN s.name AS scene,
       COUNT { (:Session {scene: s.name}) } AS sessions,
       COUNT { (:Room {scene: s.name}) } AS rooms,
       COUNT { (:Place {scene: s.name}) } AS places,
       COUNT { (:Object {scene: s.name}) } AS objects
ORDER BY scene
