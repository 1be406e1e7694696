import csv
import io
import random

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop.errors import SourceError
from driftloop.sources.base import Findings
from driftloop.sources.csv.reader import read_csv
from driftloop.sources.roles import Roles
from tests.support.sources import read, read_with_notes, rows_in


def _rows():
    chance = random.Random(0)
    for _ in range(300):
        a, b = round(chance.random(), 4), round(chance.uniform(-5000, 5000), 2)
        yield {"a": a, "b": b, "city": chance.choice(["Zürich", "NA", "New York"])}, int(a > 0.5)


ROWS = list(_rows())
CLEAN = "a,b,city,label\n" + "".join(f"{x['a']},{x['b']},{x['city']},{y}\n" for x, y in ROWS)
HEADER, BODY = CLEAN.split("\n", 1)


def written(number=str, **dialect):
    text = io.StringIO()
    writer = csv.writer(text, **dialect)
    writer.writerow(HEADER.split(","))
    writer.writerows([x["a"], number(x["b"]), x["city"], y] for x, y in ROWS)
    return text.getvalue()


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "semicolons and decimal points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "bars": CLEAN.replace(",", "|"),
    "spaces": written(delimiter=" "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace(",1\n", ",1\n\n") + "  \n",
    "rows of empty cells": CLEAN.replace(",1\n", ",1\n,,,\n"),
    "title": "Payments\n\n" + CLEAN,
    "title with commas": "Payments, 2024\nExported by,Finance,,\n,,,\n" + CLEAN,
    "a block of notes": "Name:,Payments,,\nYear:,2024,final,\n\n" + CLEAN,
    "NumPy's savetxt": "# " + CLEAN.replace(",1\n", ",1.00e+00\n").replace(",0\n", ",0.00e+00\n"),
    "signed labels": CLEAN.replace(",1\n", ",+1\n"),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# one, two, three, four\n" + CLEAN + "# the end\n",
    "padded cells": CLEAN.replace(",", " ,  "),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "quoted after padding": written(quoting=csv.QUOTE_NONNUMERIC).replace(",", ", "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "a trailing delimiter on some rows": CLEAN.replace(",1\n", ",1,\n"),
    "thousands": written(lambda b: f"{b:,.2f}"),
    "thousands by points": written(lambda b: f"{b:_.2f}", delimiter=";").translate(
        str.maketrans("._", ",.")
    ),
    "accounting": written(lambda b: f"${b:,.2f}" if b > 0 else f"(${-b:,.2f})"),
    "percentages": written(lambda b: f"{b:.0%}"),
    "pandas with its index": pd.read_csv(io.StringIO(CLEAN), na_filter=False).to_csv(),
    "labels as floats": CLEAN.replace(",1\n", ",1.0\n").replace(",0\n", ",0.0\n"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(save, way):
    assert read(save(SAVED[way])) == ROWS


def test_joined_files_lose_their_repeated_header(save):
    assert read(save(CLEAN.encode("utf-8-sig") * 2)) == ROWS * 2


def test_a_file_with_no_header_keeps_its_first_row(save):
    assert read(save(BODY)) == [
        ({"column1": x["a"], "column2": x["b"], "column3": x["city"]}, y) for x, y in ROWS
    ]


def test_a_nearly_empty_first_row_is_not_taken_for_a_title(save):
    assert [y for _, y in read(save("1,,,,u\n1,2,3,4,d\n1,2,3,4,u\n"))] == ["u", "d", "u"]


@pytest.mark.parametrize("header", ["0,1,2", "2019,2020,label"])
def test_numbers_can_be_names(save, header):
    first, second, _ = header.split(",")
    assert read(save(f"{header}\n0.5,7,1\n0.1,8,0\n"))[0] == ({first: 0.5, second: 7}, 1)


def test_a_first_row_of_free_text_is_no_header(save):
    lines = [f"parcel {'came ' * n}today\t{'neg' if n % 2 else 'pos'}\n" for n in range(1, 31)]
    assert len(read(save("".join(lines)))) == 30
    assert len(read(save("what was said\tmood\n" + "".join(lines)))) == 30
    rows, notes = read_with_notes(save("it never came\tlost\n" + "".join(lines)))
    assert len(rows) == 30 and "If it is a row, add a header" in notes


def test_a_header_may_be_one_of_its_columns_values(save):
    assert read(save("city,fraud\n" + "Oslo,ok\nRome,fraud\n" * 9))[0] == ({"city": "Oslo"}, "ok")


@pytest.mark.parametrize("mark", ["NA", "?", "", " NA ", "NaN", "null", "#N/A"])
def test_missing_marks_in_a_numeric_column_are_missing(save, mark):
    rows = read(save("a,y\n" + f"{mark},u\n0.5,d\n" * 200))
    assert rows == [({"a": None}, "u"), ({"a": 0.5}, "d")] * 200


@pytest.mark.parametrize(("cell", "value"), [("2.5", 2.5), ("red", "red")])
def test_a_column_that_starts_empty_takes_the_type_of_its_first_values(save, cell, value):
    rows = read(save("a,b,y\n" + "1,,u\n" * 900 + f"1,{cell},d\n" * 900))
    assert [x["b"] for x, _ in rows] == [None] * 900 + [value] * 900


def test_lines_are_counted_through_titles_blanks_and_quoted_line_ends(save):
    path = save("Title\n\na,note,y\n" + '1,"two\nlines",u\n\n' * 200 + "inf,x,d\n")
    with pytest.raises(SourceError, match="line 604, column 'a'"):
        read(path)


@pytest.mark.parametrize("target", ["Label", "label", " LABEL"])
def test_the_target_is_found_by_name_in_any_case(save, target):
    assert read(save("a,Label,b\n1,u,2\n3,d,4\n"), target=target)[1] == ({"a": 3, "b": 4}, "d")


def test_an_empty_target_cell_is_a_row_with_no_label(save):
    assert [y for _, y in read(save("a,y\n" + "1,1\n2,\n3,NA\n" * 200))] == [1, None, None] * 200


def test_na_is_a_class_among_classes_that_are_text(save):
    assert [y for _, y in read(save("a,region\n1,EU\n2,NA\n3,\n"))] == ["EU", "NA", None]


def test_other_numbers_settle_whether_a_comma_marks_thousands(save):
    assert read(save("a;b;y\n1,234;0,5;u\n"))[0][0]["a"] == 1.234
    assert read(save("a;b;y\n1,234;0.5;u\n"))[0][0]["a"] == 1234


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a;y\n1,234;u\n", {}, "line 2, column 'a': '1,234' could be 1234 or 1.234"),
        ("a;y\n" + "12;u\n" * 900 + "1.234;u\n", {}, "line 902.* could be 1.234 or 1234"),
        ("a,b,y\n0,5,0,7,u\n0,1,0,2,d\n", {}, "header has 3 names.* 5 cells.*decimal comma"),
        (CLEAN + "1,2,Paris, France,1\n", {}, "line 302: expected 4 cells.*found 5"),
        (CLEAN + "Checked by Finance\n", {}, "line 302: expected 4 cells.*remove totals"),
        (CLEAN + '1,2,Paris,"1\n3,4,Oslo,0\n', {}, "line 302: a quote is opened and never closed"),
        (CLEAN + "inf,2,Paris,1\n", {}, "line 302, column 'a': 'inf' is infinite"),
        (CLEAN + "9" * 400 + ",2,Paris,1\n", {}, "line 302, column 'a'.* is infinite"),
        ("a,a,y\n1,2,u\n", {}, "2 columns are called 'a'"),
        ("y,a\nu,0.25\n", {}, "line 2, column 'a'.* is not a class.*--target"),
        (CLEAN, {"target": "lable"}, "--target 'lable' is not a column. Did you mean 'label'"),
        (CLEAN, {"nominal": ["zip"]}, "--nominal 'zip' is not a column. The columns are 'a', 'b'"),
        ("y,Y,a\n1,2,3\n", {"target": "y "}, "could be any of"),
        ("a\n1\n2\n", {}, "a label and at least one feature"),
        (",".join(map("c{}".format, range(20_000))), {}, "20,000 columns, and the limit is"),
        ('"a,y"\n"1,u"\n', {}, "no quotes around whole lines"),
        (HEADER, {}, "no rows of data"),
        ("", {}, "it is empty"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_what_cannot_be_read_is_refused_with_its_cause(save, text, options, message):
    with pytest.raises(SourceError, match=rf"rows\.csv.*{message}"):
        read(save(text), **options)


@given(
    st.lists(
        st.tuples(
            st.floats(allow_nan=False, allow_infinity=False) | st.none(),
            st.text(st.sampled_from('ab é,;"\n\t1')).map(lambda text: f"<{text}>"),
        ),
        min_size=1,
    ),
    st.sampled_from(",;\t"),
    st.integers(5, 200),
)
def test_any_table_comes_back_however_it_is_cut(cells, delimiter, size):
    cells = [(0.5, "plain")] * 50 + cells
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerows([("a", "b", "y"), *((a, b, "u") for a, b in cells)])
    data = text.getvalue().encode()
    pieces = [data[start : start + size] for start in range(0, len(data), size)]
    assert rows_in(read_csv(pieces, Roles(), Findings())) == [
        ({"a": a, "b": b}, "u") for a, b in cells
    ]
