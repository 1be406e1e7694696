"""A learner on Kafka."""
