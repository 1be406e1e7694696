"""A local Apache Kafka."""
