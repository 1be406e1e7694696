"""The compiled reader of tidy text gives what pyarrow gives, or declines."""

import random
import subprocess
import sys

import pytest

from driftloop.encoding.columns import Categories
from driftloop.errors import SourceError
from driftloop.kernels.jit.compile import JIT_DISABLED
from driftloop.sources import tidy
from driftloop.sources.arrow import read_delimited
from tests.support.sources import read

pytestmark = pytest.mark.skipif(JIT_DISABLED, reason="Only compiled code reads this way.")

MISSING = ("", "?", "NA")
TEXTS = ["0", "1", "a", "ab", "abcdef", "abcdefg", "abcdefgh", "é", "", "?", " x", "1.5", "\0"]
ODD = ['"', "'", "\n", "\n\n", "\r", ",", ";", " ", "\ufeff", "-0", "+1", ".5", "007", "1e999"]
ODD += ["inf", "nan", "9" * 25, '""', "e", "-"]


def plainly(columns):
    """`repr` tells -0.0 from 0.0, and holds NaN equal to itself."""
    return columns and [
        (c.codes.tolist(), c.values) if isinstance(c, Categories) else repr(c.tolist())
        for c in columns
    ]


def some_cell(chance, numeric, delimiter, quote):
    if not numeric:
        text = chance.choice(TEXTS[: chance.choice([2, len(TEXTS)])])
        inside = chance.choice([text, text + delimiter])
        return quote + inside + quote if chance.random() < 0.2 else text
    value = chance.uniform(-1, 1) * 10 ** chance.randint(-9, 9)
    absent = chance.choice([*MISSING, f"{quote}?{quote}"])
    return chance.choice([repr(value), f"{value:.6f}", f"{value:.3E}", str(int(value)), absent])


def some_table(chance):
    numeric = [chance.random() < 0.4 for _ in range(chance.randint(1, 6))]
    delimiter, quote = chance.choice(",;\t"), chance.choice("\"'")
    rows = (
        delimiter.join(some_cell(chance, kind, delimiter, quote) for kind in numeric) + "\n"
        for _ in range(chance.randint(1, 12))
    )
    return "".join(rows), numeric, delimiter, quote


@pytest.mark.parametrize(("damaged", "least_read"), [(False, 1200), (True, 150)])
def test_it_agrees_with_pyarrow(damaged, least_read):
    chance, accepted = random.Random(damaged), 0
    for _ in range(1500):
        text, numeric, *marks = some_table(chance)
        if damaged:
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice(ODD) + text[at + chance.randint(0, 2) :]
        if found := plainly(tidy.read_compiled(text.encode(), numeric, MISSING, *marks)):
            accepted += 1
            expected = read_delimited(text.encode(), numeric, MISSING, *marks, ".")
            assert found == plainly(expected), text
    assert accepted > least_read


@pytest.mark.parametrize(("distinct", "compiled"), [(2000, True), (40_000, False)])
def test_a_column_of_many_texts_is_read_by_one_or_the_other(distinct, compiled):
    data = "".join(f"k{n % distinct},k{n % 7},{n}\n" for n in range(40_000)).encode()
    arguments = data, [False, False, True], MISSING
    assert bool(tidy.read_compiled(*arguments, ",", '"')) == compiled
    assert plainly(tidy.read_tidy(*arguments)) == plainly(read_delimited(*arguments, ",", '"', "."))


def write_arff(path, last=""):
    header = "@relation r\n@attribute x numeric\n@attribute c {a,b}\n@attribute y {0,1}\n@data\n"
    rows = (f"{n / 7 if n % 9 else '?'},{'ab?'[n % 3]},{n % 2}\n" for n in range(30_000))
    path.write_text(header + "".join(rows) + last)
    return path


def test_a_large_file_keeps_its_values_and_the_lines_of_its_faults(tmp_path):
    assert read(write_arff(tmp_path / "a.arff")) == [
        ({"x": n / 7 if n % 9 else None, "c": ("a", "b", None)[n % 3]}, n % 2)
        for n in range(30_000)
    ]
    with pytest.raises(SourceError, match="line 30006, column 'c': 'z' is not a declared value"):
        read(write_arff(tmp_path / "b.arff", "1,z,0\n"))


def test_a_process_that_only_reads_does_not_load_numba(tmp_path):
    code = (
        "import sys; from driftloop.sources import open_source;"
        "print(sum(map(len, open_source(sys.argv[1]).batches())), 'numba' in sys.modules)"
    )
    command = [sys.executable, "-c", code, write_arff(tmp_path / "a.arff")]
    assert subprocess.check_output(command, text=True) == "30000 False\n"
