import tomllib
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from driftloop.cli import main
from driftloop.settings import load_settings


@pytest.fixture
def init(tmp_path, monkeypatch):
    """Runs the command in an empty folder, and gives what it said and wrote."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False, **options):
        result = CliRunner().invoke(main, ["init", *map(str, arguments)], **options)
        assert bool(result.exit_code) == fails, (result.output, result.exception)
        if fails:
            return result.output
        text = (tmp_path / "driftloop.toml").read_text("utf-8")
        load_settings().loop_config()
        return SimpleNamespace(said=result.output, text=text, toml=tomllib.loads(text))

    return run
