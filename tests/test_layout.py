"""Rules about the source and the manual as a whole."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = sorted((ROOT / "src" / "driftloop").rglob("*.py"))


def test_nothing_tells_users_to_install_driftloop_by_name():
    """It is not published, so the name could fetch a stranger's package."""
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "pyproject.toml"]
    by_name = re.compile(r"(pipx? install|uv add)(\s+-\S+)*\s+['\"]?driftloop\b|driftloop\[\w")
    assert [path.name for path in (*SOURCES, *pages) if by_name.search(path.read_text())] == []


def test_sqlite_is_given_its_options_by_keyword_as_python_3_15_requires():
    nodes = [
        (path.name, node) for path in SOURCES for node in ast.walk(ast.parse(path.read_text()))
    ]
    calls = [(name, node) for name, node in nodes if isinstance(node, ast.Call)]
    opened = [(name, call) for name, call in calls if ast.unparse(call.func) == "sqlite3.connect"]
    assert opened and [name for name, call in opened if len(call.args) > 1] == []
