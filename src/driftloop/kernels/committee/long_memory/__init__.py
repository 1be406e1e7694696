"""The committee's long memory: a sample of all labels, and the two models fitted to it."""
