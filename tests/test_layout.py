"""Rules about the source and the manual as a whole."""

import ast
import re
from collections import defaultdict, namedtuple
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


def private_names(path):
    """Those that a file defines, and those that it uses on other objects or imports."""
    defined, used = set(), set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
        elif isinstance(node, ast.alias):
            used.add(node.name)
        elif isinstance(node, ast.Attribute):
            if ast.unparse(node.value) not in ("self", "cls", "super()"):
                used.add(node.attr)
            elif isinstance(node.ctx, ast.Store):
                defined.add(node.attr)
    return [{name for name in names if re.match("_[^_]", name)} for names in (defined, used)]


def test_no_package_reaches_into_the_underscored_names_of_another():
    package_of = {path: path.relative_to(ROOT).parts[2] for path in SOURCES}
    found, homes = {path: private_names(path) for path in SOURCES}, defaultdict(set)
    for path, (defined, _) in found.items():
        for name in defined - set(dir(namedtuple("Any", ()))):
            homes[name].add(package_of[path])
    reaching = [
        f"{path.relative_to(ROOT)}: {name}"
        for path, (_, used) in found.items()
        for name in sorted(used)
        if homes[name] and package_of[path] not in homes[name]
    ]
    assert reaching == []
