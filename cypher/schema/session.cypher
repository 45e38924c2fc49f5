CREATE CONSTRAINT scenemem_session IF NOT EXISTS FOR (n:Session) REQUIRE (n.scene, n.name) IS UNIQUE
