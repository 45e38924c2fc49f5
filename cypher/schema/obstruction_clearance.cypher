CREATE INDEX scenemem_obstruction_clearance IF NOT EXISTS FOR (n:Obstruction) ON (n.scene, n.clearance)
