"""Markdown tables, printed a line at a time as a study yields them."""

from collections.abc import Iterable


def print_table(title: str, lines: Iterable[list[str]]) -> None:
    print(f"\n## {title}\n")
    for index, cells in enumerate(lines):
        print("|", " | ".join(cells), "|", flush=True)
        if index == 0:
            print("|---" * len(cells) + "|")
