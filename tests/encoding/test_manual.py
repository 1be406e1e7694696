from driftloop.settings.loading import load_settings
from tests.support.manual import examples


def test_the_python_example_runs():
    (example,) = examples("features", "python")
    exec(example, {})


def test_the_settings_are_valid(tmp_path):
    types, embedding, classes = examples("features", "toml")
    (path := tmp_path / "driftloop.toml").write_text(embedding + classes + types)
    mapping = load_settings(path).mapping()
    assert (mapping.embedding, list(mapping.vectors)) == ("Xenova/all-MiniLM-L6-v2", ["image"])
