MATCH (s:Scene {scene: $scene}) DELETE s
