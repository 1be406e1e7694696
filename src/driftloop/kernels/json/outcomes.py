"""What the scanner makes of a record."""

# Read; or passed over, for the reasons in `reading.records.SKIPS`.
TAKEN, TOMBSTONE, DELETED, FILTERED = range(4)
# Left to the general reader. Where a record gives several causes, the later one counts.
NEIGHBOUR, LABEL, VALUE, NEW_VALUE, NEW_FIELD, LIST = range(4, 10)
NEW_KEY, SHAPE, ROOT, SIZE, FORMAT, SETTINGS = range(10, 16)
