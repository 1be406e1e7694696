"""In format 1 a loop had one partition's rows, showed no fields, and skipped no record."""

from typing import Any


def migrate(document: dict[str, Any], arrays: object) -> None:
    if "lookback" not in document:
        return
    count = len(document["lookback"]["ids"])
    document["lookback"] |= {"partitions": [document["partition"]] * count, "shown": [None] * count}
    document["intake"] = {"repeats": "", "skipped": {"tombstones": 0, "deletes": 0, "filtered": 0}}
