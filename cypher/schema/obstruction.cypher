CREATE CONSTRAINT scenemem_obstruction IF NOT EXISTS FOR (n:Obstruction) REQUIRE (n.scene, n.id) IS UNIQUE
