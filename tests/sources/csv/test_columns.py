import pytest

from driftloop.encoding.features import FeatureEncoder
from driftloop.errors import SourceError
from tests.support.sources import read, read_with_notes


def column(save, cells, delimiter=",", **options):
    text = f"a{delimiter}y\n" + "".join(f'"{cell}"{delimiter}u\n' for cell in cells)
    rows, notes = read_with_notes(save(text), **options)
    return [features["a"] for features, _ in rows], notes


def test_whole_money_is_not_taken_for_thousandths(save):
    assert column(save, ["$67,349", "$9,120", "$0"])[0] == [67_349, 9_120, 0]
    assert column(save, ["67.349 €", "950 €"], ";")[0] == [67_349, 950]
    assert column(save, ["£63,397", "£9,120"])[0] == [63_397, 9_120]
    assert column(save, ["63.397 €", "9.120 €"], ";")[0] == [63_397, 9_120]
    assert column(save, ["$3.499", "$3"])[0] == [3.499, 3]


def test_the_decimal_mark_can_be_given_where_nothing_shows_it(save):
    cells = ["1,659 €", "1,702 €"] * 100
    with pytest.raises(SourceError, match=r"could be 1659 or 1\.659.*--decimal \. for the first"):
        column(save, cells)
    assert column(save, cells, decimal=".")[0] == [1659, 1702] * 100
    assert column(save, cells, decimal=",")[0] == [1.659, 1.702] * 100
    with pytest.raises(SourceError, match=r"'0\.5' does not fit --decimal ','"):
        column(save, ["0.5"], decimal=",")


@pytest.mark.parametrize(
    "cells",
    [["0", "1", "2", "3+"], ["24160", "11378", "19952", "PC 17609", "17757"], ["1.5", "A", "B"]],
)
def test_codes_that_begin_as_numbers_are_categories(save, cells):
    values, _ = column(save, cells)
    encoder = FeatureEncoder()
    encoder.encode({"a": values[0]})
    assert (values, encoder.kinds, encoder.warnings()) == (cells, {"a": "nominal"}, [])


def test_text_among_numbers_is_passed_on_as_a_topic_would_and_counted(save):
    plain = "0.5,12,u\n" * 300
    path = save(f"a,b,y\n{plain}high,12,u\n{plain}0.5,B7,u\nlow,1,u\n")
    rows, notes = read_with_notes(path)
    assert [x for x, _ in rows[-2:]] == [{"a": 0.5, "b": "B7"}, {"a": "low", "b": 1}]
    assert "2 cell(s) of 'a' are not numbers" in notes
    assert read(path, nominal=["a", "b"])[-2][0] == {"a": "0.5", "b": "B7"}
    assert read(path, numeric=["a", "b"])[-1][0] == {"a": None, "b": 1}


def test_a_rare_word_among_many_whole_numbers_is_not_taken_for_a_code(save):
    assert column(save, [*range(18, 78), "4O"])[0] == [*range(18, 78), "4O"]


@pytest.mark.parametrize(
    "cells", [["1234567890123456006", "1234567890123456007"], ["0215550101", "+64215550102"]]
)
def test_digits_that_a_number_would_lose_stay_text(save, cells):
    assert column(save, cells)[0] == cells


def test_whole_codes_that_pandas_wrote_as_floats_are_whole_again(save):
    assert column(save, ["1000.0", "1.10", "07.0"], nominal=["a"])[0] == ["1000", "1.10", "07.0"]


def test_a_spreadsheets_errors_are_missing_and_counted(save):
    rows, notes = read_with_notes(save("a,city,y\n" + "#DIV/0!,Oslo,u\n2.5,#N/A,#REF!\n" * 100))
    assert rows == [({"a": None, "city": "Oslo"}, "u"), ({"a": 2.5, "city": None}, None)] * 100
    assert "300 cell(s) hold a spreadsheet's error" in notes


def test_booleans_are_spelled_as_in_json(save):
    assert column(save, ["True", "FALSE", "true"])[0] == ["true", "false", "true"]


def test_the_apostrophe_that_guards_against_formulas_is_no_part_of_the_text(save):
    assert column(save, ["'=1+1", "''tis", "'tis"])[0] == ["=1+1", "'tis", "'tis"]
    assert read(save("a,y\n1,'@home\n2,'@home\n"))[0] == ({"a": 1}, "@home")


def test_free_text_that_starts_with_numbers_can_be_declared(save):
    assert column(save, ["1.5", "2", "see above"], text=["a"]) == (["1.5", "2", "see above"], "")


@pytest.mark.parametrize(
    "cells",
    [
        ["02/01/2026", "13/01/2026 17:05"],
        ["1/2/26", "1/13/26 5:05 PM"],
        ["02.01.2026", "13.01.2026 17:05:00"],
        ["2-Jan-26", "13-Jan-26 17:05"],
        ["2026/01/02", "2026/01/13 17:05"],
    ],
)
def test_dates_in_a_locale_are_times_where_the_column_settles_them(save, cells):
    assert column(save, cells)[0] == ["2026-01-02", "2026-01-13T17:05:00"]
    assert column(save, cells, nominal=["a"])[0] == cells


def test_a_birth_with_two_digits_for_its_year_is_in_the_past(save):
    assert column(save, ["07/13/66", "01/02/03"])[0] == ["1966-07-13", "2003-01-02"]


def test_a_spreadsheets_count_of_days_is_a_date_under_a_dates_name(save):
    (first, _), (second, _) = read(save("date,n,y\n46023,46023,u\n46023.5,46024,d\n"))
    assert (first, second["date"]) == ({"date": "2026-01-01", "n": 46023}, "2026-01-01T12:00:00")


def test_digits_at_full_width_are_numbers(save):
    assert column(save, ["２２７４．５", "７"])[0] == [2274.5, 7]


def test_dates_that_could_start_with_the_day_or_the_month_get_a_note(save):
    values, notes = column(save, ["01/02/2026", "03/02/2026"])
    assert values == ["01/02/2026", "03/02/2026"]
    assert "whether the day or the month comes first" in notes
