CREATE CONSTRAINT scenemem_room IF NOT EXISTS FOR (n:Room) REQUIRE (n.scene, n.id) IS UNIQUE
