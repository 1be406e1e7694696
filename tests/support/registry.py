"""A real Schema Registry, and helpers that write records as producers' serialisers do."""

import contextlib
import io
import json
import os
import select
import shutil
import socket
import socketserver
import subprocess
import tarfile
import tempfile
import threading
import uuid
from urllib.parse import urlsplit

import fastavro
import httpx
import platformdirs
import pytest
from filelock import FileLock
from google.protobuf import descriptor_pool, json_format, message_factory

from driftloop.errors import ClusterError, InvalidValue
from driftloop.reading.protoc import compile_files
from driftloop.reading.schemas import AVRO, PROTOBUF, RegisteredSchema
from driftloop.tools.broker.jars import find_java
from driftloop.tools.tether import start_tethered
from tests.support.kafka import wait_until

APICURIO = "io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all"


def _registry_jar():
    folder = platformdirs.user_cache_path("driftloop", ensure_exists=True) / "apicurio-2.3.1"
    with FileLock(f"{folder}.lock"), tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        if not folder.exists():
            if not shutil.which("mvn"):
                raise ClusterError("The test registry needs Maven, but mvn was not found.")
            fetch = ["dependency:copy", f"-Dartifact={APICURIO}", f"-DoutputDirectory={scratch}"]
            subprocess.run(["mvn", "--batch-mode", "--quiet", *fetch], cwd=scratch, check=True)
            (name,) = (each for each in os.listdir(scratch) if each.endswith(".tar.gz"))
            with tarfile.open(f"{scratch}/{name}") as archive:
                archive.extractall(f"{scratch}/app", filter="data")
            os.rename(f"{scratch}/app", folder)
    return next(folder.glob("*-runner.jar"))


@contextlib.contextmanager
def running_registry():
    """The address of a new, empty Apicurio registry, or of DRIFTLOOP_TEST_REGISTRY."""
    if url := os.environ.get("DRIFTLOOP_TEST_REGISTRY"):
        yield url
        return
    java = [find_java(), "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    jar = _registry_jar()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
    process = start_tethered([*java, *options, "-jar", jar], stdout=subprocess.DEVNULL)
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"

    def answers():
        assert process.poll() is None, "the registry ended"
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{url}/subjects").is_success

    try:
        wait_until(answers, "the registry", timeout=240)
        yield url
    finally:
        process.kill()
        process.communicate()


@pytest.fixture(scope="session")
def registry():
    """A shared registry's address. Without Java or Maven the test is skipped, except in CI."""
    with contextlib.ExitStack() as stack:
        try:
            url = stack.enter_context(running_registry())
        except ClusterError as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(str(error))
        yield url


def register(url, schema, kind="AVRO", references=None, subject=None):
    """A schema's frame and subject. `references` maps names to subjects."""
    subject = subject or f"test-{uuid.uuid4().hex[:10]}"
    body = {
        "schema": schema if isinstance(schema, str) else json.dumps(schema),
        "schemaType": kind,
        "references": [
            {"name": n, "subject": s, "version": 1} for n, s in (references or {}).items()
        ],
    }
    response = httpx.post(f"{url}/subjects/{subject}/versions", json=body, timeout=60)
    assert response.is_success, response.text
    return response.json()["id"].to_bytes(5), subject


def avro_writer(url, schema, subject=None):
    """A function from a value to its framed Avro."""
    frame, parsed = register(url, schema, subject=subject)[0], fastavro.parse_schema(schema)

    def write(value):
        stream = io.BytesIO()
        fastavro.schemaless_writer(stream, parsed, value)
        return frame + stream.getvalue()

    return write


def message_class(sources, name=None):
    """The first message, or the one so named, of the last of some `.proto` texts."""
    pool = descriptor_pool.DescriptorPool()
    file = [pool.AddSerializedFile(each) for _, each in compile_files(sources)][-1]
    first = next(iter(file.message_types_by_name.values()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name) if name else first)


def protobuf_writer(url, text, subject=None):
    """A function from a dict, in Protobuf's JSON form, to the text's first message, framed."""
    frame, kind = register(url, text, "PROTOBUF", subject=subject)[0], message_class({"own": text})
    return lambda row: frame + b"\0" + json_format.ParseDict(row, kind()).SerializeToString()


def json_writer(url, schema, subject=None):
    """A function from a value to its framed JSON."""
    # Apicurio tells a JSON Schema by this key.
    schema = {"$schema": "http://json-schema.org/draft-07/schema#"} | schema
    frame = register(url, schema, "JSON", subject=subject)[0]
    return lambda value: frame + json.dumps(value).encode()


def avro_record(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def debezium_schema(**columns):
    """The Avro schema of a table's change events."""
    source = avro_record("Source", connector="string", table="string", ts_ms="long")
    rows = {"before": ["null", avro_record("Value", **columns)], "after": ["null", "Value"]}
    return avro_record("Envelope", **rows, source=source, op="string", ts_ms=["null", "long"])


def change(op, after=None, before=None, ms=1_772_000_000_000):
    source = {"connector": "postgresql", "table": "orders", "ts_ms": ms}
    return {"before": before, "after": after, "source": source, "op": op, "ts_ms": ms}


class Catalogue:
    """Schemas by their ids, as a registry's client gives them."""

    def __init__(self):
        self._schemas = {}

    def fetch(self, schema_id):
        if schema_id not in self._schemas:
            raise InvalidValue("There is no such schema.")
        return self._schemas[schema_id]

    def add(self, schema, kind=AVRO):
        number = len(self._schemas) + 1
        sources = schema if kind == PROTOBUF else (("own", json.dumps(schema).encode()),)
        self._schemas[number] = RegisteredSchema(kind, sources)
        return number.to_bytes(5)

    def avro_writer(self, schema):
        frame, parsed = self.add(schema), fastavro.parse_schema(schema)

        def write(value):
            fastavro.schemaless_writer(stream := io.BytesIO(), parsed, value)
            return frame + stream.getvalue()

        return write


class Gate(socketserver.ThreadingTCPServer):
    """A loopback proxy to the registry, at `url`. While not `open`, it drops every connection."""

    daemon_threads = True

    def __init__(self, registry, tls=None):
        super().__init__(("127.0.0.1", 0), None)
        self._target, self._tls, self.open, self.dropped = urlsplit(registry), tls, True, 0
        self.heard = b""
        scheme = "https" if tls else "http"
        self.url = f"{scheme}://127.0.0.1:{self.server_address[1]}{self._target.path}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, client, _address):
        address = self._target.hostname, self._target.port
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            if self._tls:
                client = stack.enter_context(self._tls.wrap_socket(client, server_side=True))
            self._relay(client, stack.enter_context(socket.create_connection(address)))

    def _relay(self, client, server):
        while True:
            for end in select.select([client, server], [], [])[0]:
                if not (data := end.recv(1 << 16)):
                    return
                if not self.open:
                    self.dropped += 1
                    return
                self.heard += data if end is client else b""
                (server if end is client else client).sendall(data)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
