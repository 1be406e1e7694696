"""What is remembered of each entity, and how it is found."""
