# scenemem with Neo4j's official image. See docs/neo4j.md.
name: scenemem

services:
  neo4j:
    image: neo4j:5.26-community
    environment:
      NEO4J_AUTH: neo4j/${SCENEMEM_NEO4J_PASSWORD:?set it to a password of at least 8 characters}
      NEO4J_dbms_usage__report_enabled: "false"
      NEO4J_dbms_security_allow__csv__import__from__file__urls: "false"
      NEO4J_server_memory_heap_max__size: 1g
      NEO4J_server_memory_pagecache_size: 512m
      NEO4J_db_memory_transaction_max: 512m
    ports:
      - 127.0.0.1:7474:7474
      - 127.0.0.1:7687:7687
    volumes:
      - graph:/data
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://localhost:7474"]
      interval: 3s
      start_period: 2m
    restart: unless-stopped

  scenemem:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    command: [serve, --host, 0.0.0.0, --no-open]
    environment:
      SCENEMEM_NEO4J_URI: bolt://neo4j:7687
      SCENEMEM_NEO4J_PASSWORD: ${SCENEMEM_NEO4J_PASSWORD}
      SCENEMEM_TOKEN: ${SCENEMEM_TOKEN:?set it to a long random text}
    ports:
      - 127.0.0.1:8470:8470
    volumes:
      - store:/store
    depends_on:
      neo4j:
        condition: service_healthy
    restart: unless-stopped

volumes:
  graph:
  store:
