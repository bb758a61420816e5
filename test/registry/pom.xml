<?xml version="1.0" encoding="UTF-8"?>
<!-- Unpacks the Apicurio Registry that the test rig starts. It builds nothing. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>kanat</groupId>
  <artifactId>test-registry</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <build>
    <defaultGoal>dependency:unpack</defaultGoal>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <!-- It runs on Java 17, which 3.3 does not. -->
          <artifact>io.apicurio:apicurio-registry-app:3.0.9:tar.gz:all</artifact>
          <outputDirectory>${project.build.directory}/apicurio</outputDirectory>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
