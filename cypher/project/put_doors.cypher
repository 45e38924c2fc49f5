CYPHER replan=skip
UNWIND $rows AS row
MATCH (a:Room {scene: $scene, id: row.start}) USING INDEX a:Room(scene, id)
MATCH (b:Room {scene: $scene, id: row.end}) USING INDEX b:Room(scene, id)
CREATE (a)-[:ADJOINS {
    position: point({x: row.position[0], y: row.position[1], z: row.position[2]}), ways: row.ways, open_ways: row.open_ways
}]->(b)
