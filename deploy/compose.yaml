# Three nodes on one machine: docker compose -f deploy/compose.yaml up --build
# Clients on the host use localhost:9092,localhost:9093,localhost:9094, and other
# containers tidemark-1:19092. The console is at http://localhost:8080.
# There is no TLS or login, so the ports are published to this machine alone.
name: tidemark

x-node: &node
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  stop_grace_period: 1m
  read_only: true

x-settings: &settings
  KAFKA_PROCESS_ROLES: broker,controller
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@tidemark-1:19093,2@tidemark-2:19093,3@tidemark-3:19093
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
  KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:19093
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
  KAFKA_DEFAULT_REPLICATION_FACTOR: "3"
  KAFKA_MIN_INSYNC_REPLICAS: "2"
  KAFKA_TIDEMARK_HTTP_LISTEN: ":8080"

services:
  tidemark-1:
    <<: *node
    ports: ["127.0.0.1:9092:9092", "127.0.0.1:8080:8080"]
    volumes: ["data-1:/var/lib/tidemark"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: "1"
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,INTERNAL://tidemark-1:19092

  tidemark-2:
    <<: *node
    ports: ["127.0.0.1:9093:9092", "127.0.0.1:8081:8080"]
    volumes: ["data-2:/var/lib/tidemark"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: "2"
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9093,INTERNAL://tidemark-2:19092

  tidemark-3:
    <<: *node
    ports: ["127.0.0.1:9094:9092", "127.0.0.1:8082:8080"]
    volumes: ["data-3:/var/lib/tidemark"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: "3"
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9094,INTERNAL://tidemark-3:19092

volumes:
  data-1:
  data-2:
  data-3:
