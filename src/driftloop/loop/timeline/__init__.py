"""The order in which a loop takes records of several inputs, and the time that they tell."""
