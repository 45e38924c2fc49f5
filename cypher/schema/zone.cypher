CREATE CONSTRAINT scenemem_zone IF NOT EXISTS FOR (n:Zone) REQUIRE (n.scene, n.name) IS UNIQUE
