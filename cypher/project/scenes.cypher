MATCH (s:Scene) WHERE s.scene IS NOT NULL
RETURN s.scene AS scene, s.log AS log
