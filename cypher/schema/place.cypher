CREATE CONSTRAINT scenemem_place IF NOT EXISTS FOR (n:Place) REQUIRE (n.scene, n.id) IS UNIQUE
