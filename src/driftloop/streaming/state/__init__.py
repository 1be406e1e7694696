"""A learner's state topic: its records, snapshots and recovery."""
