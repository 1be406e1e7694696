"""Run tests with every dependency at the lowest version that pyproject.toml allows.

    python -m scripts.checks.lowest_versions [--venv FOLDER] [-- PYTEST ARGUMENTS]

A bound that cannot be installed beside the others, or that fails a test, must rise.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]


def lowest_pins():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in project["dependencies"] + project["optional-dependencies"]["embedding"]:
        found = re.match(r"([\w.-]+)(?:\[.*\])?[>=]=([\w.]+)", requirement)
        if found is None:
            sys.exit(f"{requirement} has no lower bound. Give it one in pyproject.toml.")
        yield f"{found[1]}=={found[2]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--venv", type=Path, help="keep the environment here, for another run")
    parser.add_argument("pytest", nargs="*", default=["--quiet"], help="by default, every test")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, pins = (options.venv or Path(scratch, "venv")).absolute(), Path(scratch, "pins.txt")
        pins.write_text("\n".join(lowest_pins()))
        venv.create(folder, with_pip=True)
        python = folder / "bin" / "python"
        install = [
            "install",
            "--quiet",
            "--no-compile",
            "--constraint",
            pins,
            "--editable",
            ".[dev]",
        ]
        if subprocess.run([python, "-m", "pip", *install], cwd=ROOT).returncode:
            sys.exit(
                "The lowest versions cannot be installed together. Raise the bound named above."
            )
        sys.exit(subprocess.run([python, "-m", "pytest", *options.pytest], cwd=ROOT).returncode)


if __name__ == "__main__":
    main()
