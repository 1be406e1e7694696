import pytest

from tests.support.sources import read, read_with_notes


def table(rows, first="c{}"):
    lines = [f"{first.format(n % 7)},{n}.25,{n % 3},{n % 2}\n" for n in range(rows)]
    sums = sum(n + 0.25 for n in range(rows)), sum(n % 3 for n in range(rows))
    return "shop,amount,items,y\n" + "".join(lines), "{},{}".format(*sums)


@pytest.mark.parametrize("rows", [6, 500])
@pytest.mark.parametrize("first", ["c{}", "{}"])
@pytest.mark.parametrize(
    "total", ["Total,{},", "Grand total:,{},3", ",{},", "TOTAL,7,7,", "Total,7", "Summe,{},\n\n"]
)
def test_a_total_is_left_out_with_a_note(save, rows, first, total):
    text, sums = table(rows, first)
    found, notes = read_with_notes(save(text + total.format(sums) + "\n"))
    assert found == read(save(text))
    assert f"Line {rows + 2} is a total" in notes


def test_subtotals_between_the_rows_are_left_out(save):
    text, sums = table(200)
    found, notes = read_with_notes(save(f"{text}North total,{sums},\n" * 3))
    assert found == read(save(text)) * 3
    assert "as are 2 above" in notes


@pytest.mark.parametrize("last", ["Total,9.5,1,0", "c1,9.5,6,", "c1,16.5,6,1"])
def test_an_event_that_is_only_like_a_total_is_kept(save, last):
    found, notes = read_with_notes(save(table(6)[0] + last))
    assert (len(found), notes) == (7, "")
