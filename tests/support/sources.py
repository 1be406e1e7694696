"""Reading sources into plain rows, and the ARFF fuzzer."""

import random
from contextlib import nullcontext
from unittest.mock import patch

from driftloop.errors import SourceError
from driftloop.sources import open_source
from driftloop.sources.arff import reader
from driftloop.sources.base import Findings
from driftloop.sources.roles import Roles
from driftloop.sources.text import plain_bytes

WORDS = ["a", "b", "UP", "x y", " pad", "it's", "50%", "a,b", "?", "{", "é", "\\", "7", 'q"']
DEBRIS = [
    *(b"%", b"'", b'"', b",", b"\n", b"\r", b" ", b"\t", b"{", b"}", b"?", b"\\", b"\0", b"\xff"),
    *(b"@data\n", b"@attribute z ", b"relational", b"date ", b"1e999", b"nan", b"-", b"9" * 400),
]


def rows_in(batches):
    return [row for b in batches for row in zip(b.dicts(), b.label_values(), strict=True)]


def read(spec, **options):
    return rows_in(open_source(spec, **options).batches())


def read_with_notes(spec, **options):
    source = open_source(spec, **options)
    return rows_in(source.batches()), " ".join(source.notes)


def fuzz_arff(seed):
    """Check one case, and say whether the file was accepted.

    A sound file must give the rows that it was written from. A damaged one must raise SourceError
    or be read, and read the same with and without pyarrow's shortcut.
    """
    chance = random.Random(seed)
    data, expected = _arff_file(chance)
    if chance.random() < 0.2:
        assert _outcome([data], tidy=True) == expected
        return True
    for _ in range(chance.choice([1, 1, 1, 2, 5])):
        data = _damaged(data, chance)
    data = data.decode(errors="replace").encode()
    cut = chance.randrange(len(data) + 1)
    whole, in_two = _outcome([data], tidy=False), _outcome([data[:cut], data[cut:]], tidy=True)
    assert whole == in_two, data
    return whole is not None


def _outcome(pieces, *, tidy):
    try:
        with nullcontext() if tidy else patch.object(reader, "_tidy_columns", return_value=None):
            return rows_in(reader.read_arff(plain_bytes(pieces), Roles(), Findings()))
    except SourceError:
        return None


def _damaged(data, chance):
    start = max(data.find(b"@data"), 0) if chance.random() < 0.6 else 0
    at = chance.randint(start, len(data))
    debris = chance.choice([b"", chance.randbytes(1), data[at : at + 9], *DEBRIS])
    return data[:at] + debris + data[at + chance.choice([0, 0, 1, 1, 5, len(data)]) :]


def _arff_file(chance):
    words = WORDS if chance.random() < 0.5 else WORDS[:4]
    kinds = chance.choices(["numeric", "nominal", "string", "date"], [5, 4, 1, 1], k=3)
    attributes = [(f"f{i}", k, chance.sample(words, 3)) for i, k in enumerate(kinds)]
    attributes.append(("class", "nominal", ["yes", "no"]))
    quote, end = chance.choice("'\""), chance.choice(["", "", ",", " % why"])
    lines = ["% a comment", "@relation fuzz"]
    for name, kind, values in attributes:
        listed = "{" + ",".join(_spelled(value, quote) for value in values) + "}"
        declared = {"nominal": listed, "date": "date yyyy-MM-dd"}.get(kind, kind)
        lines.append(f"@attribute {name} {declared}")
    lines.append("@data")
    sparse, expected = chance.random() < 0.2, []
    for _ in range(chance.randint(1, 6)):
        cells = [_cell(kind, values, quote, chance) for _, kind, values in attributes]
        if sparse:
            lines.append("{" + ", ".join(f"{i} {c}" for i, (c, _) in enumerate(cells)) + "}")
        else:
            lines.append(",".join(text for text, _ in cells) + end)
        *features, label = (value for _, value in cells)
        expected.append(({f"f{i}": value for i, value in enumerate(features)}, label))
    return chance.choice(["\n", "\r\n"]).join([*lines, ""]).encode(), expected


def _cell(kind, values, quote, chance):
    if chance.random() < 0.1:
        return "?", None
    if kind == "numeric":
        number = chance.choice([chance.random(), chance.randint(-9, 9), chance.random() * 1e-9])
        return repr(number), float(number)
    if kind == "date":
        day = chance.randint(1, 28)
        return f"1970-01-{day:02}", f"1970-01-{day:02}T00:00:00"
    value = chance.choice(values)
    return _spelled(value, quote), value


def _spelled(value, quote):
    if value.isalnum():
        return value
    return quote + value.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote
