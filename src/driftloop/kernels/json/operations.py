"""The steps of a program that rewrites a typed record as the plain JSON of its values.

Each step first writes its own text, which is how the names and the punctuation get there.
"""

# The columns of a step.
OPERATION, FIRST, SECOND, TEXT_START, TEXT_STOP = range(5)

# JUMP goes to step FIRST.
END, JUMP, REFUSE = range(3)

# These read Avro. BRANCH goes to one of the FIRST steps that follow it. TEXT and HEX write no
# quotes. HEX and BINARY take FIRST bytes, or a length first if that is negative. ITEM goes to
# step FIRST unless the array or map has another, which it counts in register SECOND.
BRANCH, TEXT, DOUBLE, SINGLE, BOOLEAN, HEX, ITEM = range(3, 10)

# These write nothing. PASS takes bytes as HEX does, and PASS_TEXT checks its UTF-8.
PASS, PASS_TEXT = range(10, 12)

# These read a number, from Avro and then from JSON. LONG's must be within ±2 ** FIRST.
LONG, BINARY, JSON_INTEGER, JSON_BASE64 = range(12, 16)
# They write it in the way that SECOND says: not at all; as it is; as a day; as a moment, with
# 10 ** N ticks in a second, for MOMENT + N; or divided by 10 ** N, for FRACTION + N.
SILENT, WHOLE, DAY, MOMENT, FRACTION = 0, 1, 2, 3, 13
MOST_PLACES = 22

# These read JSON. EXPECT takes the bytes from FIRST to SECOND in the programs' text. IF_NULL copies
# a null and goes to step FIRST. VALUE copies a value, which must start with FIRST unless that is 0.
EXPECT, IF_NULL, VALUE, REST = range(16, 20)

REGISTERS = 32
