CREATE CONSTRAINT scenemem_object IF NOT EXISTS FOR (n:Object) REQUIRE (n.scene, n.id) IS UNIQUE
