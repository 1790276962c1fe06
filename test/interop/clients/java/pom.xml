<?xml version="1.0" encoding="UTF-8"?>
<!-- The 3.x Java client. The current one comes with Kafka's own jars. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>io.github.tidemark-log</groupId>
  <artifactId>java3-client</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka-clients</artifactId>
      <version>3.9.2</version>
    </dependency>
  </dependencies>
</project>
