"""What a column holds. Its cardinality is 0 for a number, a count of categories, or one of these.

Columns are only ever appended, and never change their kind.
"""

# The CRC-32 of a category that got no code, because its feature has too many.
HASHED = -1
# The first of TEXT_COLUMNS that hold normalised text, as UTF-8, with NaN after its end.
TEXT = -2
# The first component of a vector.
VECTOR = -3
# A further column of the text or vector before it.
CONTINUED = -4
# The start of a hashed category's own text, which is for people: no model reads it.
CARRIED = -5

TEXT_COLUMNS = 96
CARRIED_COLUMNS = 7
# A column holds this many bytes, as a little-endian whole number.
CELL_BYTES = 6
