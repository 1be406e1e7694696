"""Which labels to buy, joining them to their rows, and what they say about accuracy."""
