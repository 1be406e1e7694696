"""A user's own river classifier as a learner."""
