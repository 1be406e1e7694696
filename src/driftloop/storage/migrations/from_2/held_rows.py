"""Format 2 kept rows for requests, for examples and for the join apart, and some only encoded."""

from typing import Any

from numpy.typing import NDArray


def migrate(document: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    if "lookback" not in document:
        return
    end, index, latest = int(arrays["ledger.rows"]), document["index"], document.pop("lookback")
    recent = index.pop("recent")
    ids = dict(enumerate(recent, end - len(recent))) | {n: name for name, n in index["asked"]}
    held = [n for ring in ("overdue", "recent") for n in arrays[f"ledger.{ring}.number"].tolist()]
    rows = {number: (ids.get(number), document["partition"], None) for number in held}
    rows |= zip(range(end - len(latest["ids"]), end), _rows(latest), strict=True)
    if kept := document.pop("originals", None):
        numbers = [*kept["numbers"], *range(kept["first"], end)[: len(kept["ids"]) + 1]]
        rows |= zip(numbers, _rows(kept), strict=True)
    columns = enumerate(("ids", "partitions", "features"))
    document["rows"] = {name: [row[at] for row in rows.values()] for at, name in columns} | {
        "numbers": list(rows),
        "passed_on": list(zip(latest["keys"], latest["shown"], strict=True)),
    }


def _rows(part: dict[str, Any]) -> list[Any]:
    return list(zip(part["ids"], part["partitions"], part["features"], strict=True))
