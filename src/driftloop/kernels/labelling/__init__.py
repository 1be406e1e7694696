"""The label loop's per-row work: the budget, the join and the estimates' counts."""
