# The image apache/kafka reads a server.properties that is mounted here.
services:
  broker:
    image: tidemark
    ports: ["9094:9094"]
    volumes: ["./file-input:/mnt/shared/config", "data:/tmp/kraft-combined-logs"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@broker:29093

volumes:
  data:
