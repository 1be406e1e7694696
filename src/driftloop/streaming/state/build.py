"""What decides how input is learned from: the code, its libraries and the processor."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

import driftloop


@cache
def this_build() -> str:
    from llvmlite.binding import get_host_cpu_features

    sources = sorted(Path(driftloop.__file__).parent.rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    libraries = map(version, ("numba", "numpy", "river"))
    digest.update(" ".join([get_host_cpu_features().flatten(), *libraries]).encode())
    return digest.hexdigest()[:16]
