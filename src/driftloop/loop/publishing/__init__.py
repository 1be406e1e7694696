"""The records that a loop publishes: predictions, requests and dead letters."""
