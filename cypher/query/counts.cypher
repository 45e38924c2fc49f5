RETURN COUNT { (:Session {scene: $scene}) } AS sessions,
       COUNT { (:Object {scene: $scene, status: 'present'}) } AS objects,
       COUNT { (:Object {scene: $scene, status: 'missing'}) } AS missing,
       COUNT { (:Place {scene: $scene}) } AS places,
       COUNT { (:Room {scene: $scene}) } AS rooms
