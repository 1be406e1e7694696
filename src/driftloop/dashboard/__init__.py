"""The live page, the labelling inbox and the Prometheus endpoint."""
