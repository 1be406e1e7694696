"""What the learners report, over partitions and over time."""
