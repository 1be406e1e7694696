<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>driftloop</groupId>
  <artifactId>moa-benchmark</artifactId>
  <version>1</version>
  <dependencies>
    <!-- A peer for the benchmark only. Its trees need none of its plotting or Weka libraries. -->
    <dependency>
      <groupId>nz.ac.waikato.cms.moa</groupId>
      <artifactId>moa</artifactId>
      <version>2024.07.0</version>
      <exclusions>
        <exclusion>
          <groupId>*</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>com.github.fracpete</groupId>
      <artifactId>sizeofag</artifactId>
      <version>1.1.0</version>
    </dependency>
  </dependencies>
</project>
