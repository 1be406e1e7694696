# A stand-in for apache/kafka, for machines that reach no image registry: the same jars, the same
# wrapper that turns KAFKA_* variables into properties, and the health check's script.
# docs/development.md has the command that builds it.
ARG JAVA_IMAGE
FROM ${JAVA_IMAGE}
RUN useradd --uid 1000 appuser \
    && install -d -o appuser /opt/kafka/config /var/lib/kafka/data /mnt/shared/config \
    && install -d /etc/kafka/docker && touch /etc/kafka/docker/server.properties \
    && echo '{}' | tee /etc/kafka/docker/log4j2.yaml >/etc/kafka/docker/tools-log4j2.yaml
COPY libs /opt/kafka/libs
COPY run kafka-broker-api-versions.sh /opt/kafka/bin/
USER appuser
CMD ["/opt/kafka/bin/run"]
