CREATE CONSTRAINT scenemem_floor IF NOT EXISTS FOR (n:Floor) REQUIRE (n.scene, n.level) IS UNIQUE
