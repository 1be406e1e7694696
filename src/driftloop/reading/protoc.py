"""Protobuf schemas, as a registry gives them, to descriptors."""

import base64
import importlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

from driftloop.errors import InvalidValue
from driftloop.reading.schemas import RegistryUnavailable

_TIMEOUT_SECONDS = 20
_SOURCE = "schema.proto"
# Registries take these files as known, so no schema has a reference to one.
_BUILT_IN = re.compile(r"(?:google/protobuf|google/type|confluent|confluent/type)/\w+\.proto")

Files = dict[str, FileDescriptorProto]


def compile_files(sources: dict[str, str]) -> tuple[tuple[str, bytes], ...]:
    """Each source is `.proto` text or a descriptor in base64, and comes after its imports."""
    files: Files = {}
    for name, source in sources.items():
        try:
            file = FileDescriptorProto.FromString(base64.b64decode(source, validate=True))
            _add_built_in(file.dependency, files)
        except (ValueError, DecodeError):
            _add_built_in([each for each in _BUILT_IN.findall(source) if each != name], files)
            file = _compile(source, files)
        file.name = name
        files.setdefault(name, file)
    return tuple((name, file.SerializeToString()) for name, file in files.items())


def _add_built_in(names: Iterable[str], files: Files) -> None:
    for name in names:
        if name in files or not _BUILT_IN.fullmatch(name):
            continue
        package = "confluent_kafka.schema_registry." if name.startswith("confluent") else ""
        module = package + name.removesuffix(".proto").replace("/", ".") + "_pb2"
        try:
            descriptor = importlib.import_module(module).DESCRIPTOR
        except ModuleNotFoundError:
            continue
        file = FileDescriptorProto.FromString(descriptor.serialized_pb)
        _add_built_in(file.dependency, files)
        files[name] = file


def _compile(source: str, imports: Files) -> FileDescriptorProto:
    arguments = ["-I.", "--descriptor_set_in=imports", "--descriptor_set_out=out", _SOURCE]
    try:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, _SOURCE).write_bytes(source.encode())
            known = FileDescriptorSet(file=imports.values())
            Path(folder, "imports").write_bytes(known.SerializeToString())
            command = [sys.executable, "-m", "grpc_tools.protoc", *arguments]
            done = subprocess.run(
                command, cwd=folder, capture_output=True, timeout=_TIMEOUT_SECONDS
            )
            if done.returncode == 0:
                compiled = FileDescriptorSet.FromString(Path(folder, "out").read_bytes())
                file: FileDescriptorProto = compiled.file[0]
                return file
        said = " ".join(done.stderr.decode(errors="replace").split())
    except (OSError, subprocess.TimeoutExpired) as error:
        said = type(error).__name__
    if f"{_SOURCE}:" in said:
        raise InvalidValue(f"The record's Protobuf schema does not compile: {said:.300}")
    raise RegistryUnavailable(f"Cannot run protoc on a Protobuf schema: {said[-300:]}")
