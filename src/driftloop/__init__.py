"""Classify Kafka streams when labels are scarce, late and expensive, and the data drifts."""
