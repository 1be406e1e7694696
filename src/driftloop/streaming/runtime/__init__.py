"""The Faust app that runs learners and oracles, and its health."""
