"""The loop on Kafka."""
