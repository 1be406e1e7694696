"""A hub whose repository changes, or that is down. It serves the real model's files."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants, hf_hub_download

from driftloop.encoding.features import FeatureEncoder
from driftloop.encoding.types import embedding
from driftloop.errors import SettingsError

NAME, FILES = "someone/sentences", ("onnx/model_quantized.onnx", "tokenizer.json")
FIRST, SECOND = "a" * 40, "b" * 40


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        _, _, wanted = self.path.partition("/resolve/")
        revision, _, name = wanted.partition("/")
        commit = self.server.main if revision == "main" else revision
        data = self.server.files[name] + (b" " if (commit, name) == (SECOND, FILES[1]) else b"")
        self.send_response(200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(data).hexdigest())
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        return data

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def hub(monkeypatch):
    files = {name: Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", name)) for name in FILES}
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.main = {name: files[name].read_bytes() for name in files}, FIRST
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("time.sleep", lambda _: None)  # Between the client's retries.
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture
def start(monkeypatch, tmp_path):
    def on_machine(name, state=None):
        embedding._load.cache_clear()
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / name))
        encoder = FeatureEncoder()
        if state:
            encoder.restore(state)
        encoder.declare(text=["a"], embedding=NAME)
        return encoder.encode({"a": "I have lost my card"}), encoder.export()

    return on_machine


def test_a_restart_keeps_to_the_first_revision_and_names_an_outage(hub, start):
    row, state = start("first")
    hub.main = SECOND
    np.testing.assert_equal(start("second", state)[0], row)

    hub.shutdown()
    hub.server_close()
    np.testing.assert_equal(start("second", state)[0], row)
    with pytest.raises(SettingsError, match="hub cannot be reached"):
        start("third", state)
