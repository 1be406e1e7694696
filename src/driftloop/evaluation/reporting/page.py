"""Self-contained HTML reports: text, tables and charts in one file that needs no network."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GREY = "#767b85"


@dataclass(frozen=True)
class HtmlTable:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    # The first columns, which hold text; the others are numbers and align right.
    text_columns: int = 1
    # The rows to draw attention to.
    marked: Sequence[int] = ()


@dataclass(frozen=True)
class Chart:
    """Plotly traces and layout, as dictionaries. Pass users' text through `plain`."""

    traces: Sequence[dict[str, Any]]
    layout: dict[str, Any]
    title: str = ""


@dataclass(frozen=True)
class Section:
    """A heading over paragraphs, tables and charts."""

    title: str
    parts: Sequence[str | HtmlTable | Chart]
    prominent: bool = False


def plain(text: object) -> str:
    """Text that a chart shows as it is: Plotly would otherwise follow tags in it."""
    return html.escape(str(text), quote=False)


def percent(share: float | None, digits: int = 1) -> str:
    return "–" if share is None else f"{share:.{digits}%}"


def render(title: str, lead: str, sections: Sequence[Section]) -> str:
    # Here, since a table for the terminal needs none of them.
    import jinja2
    from markupsafe import Markup
    from plotly.offline import get_plotlyjs

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.tests["table"] = lambda part: isinstance(part, HtmlTable)
    environment.tests["chart"] = lambda part: isinstance(part, Chart)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        title=title, lead=lead, sections=sections, colours=COLOURS, plotly=Markup(get_plotlyjs())
    )
