MATCH (s:Scene) WHERE s.scene IS NOT NULL AND s.log = $log
RETURN s.scene AS scene, s.offset AS offset
