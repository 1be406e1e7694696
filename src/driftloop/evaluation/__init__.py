"""The loop without a broker: runs, reports and the papers' experiments."""
