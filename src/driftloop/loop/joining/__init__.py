"""Finding a label's row by its id, and keeping the labels whose rows are not here."""
