"""Kernels that come from the cache, in a process that has compiled nothing."""

import os
import pickle
import subprocess
import sys

import pytest

from driftloop.kernels.jit.compile import JIT_DISABLED

pytestmark = pytest.mark.skipif(JIT_DISABLED, reason="Nothing is compiled.")

PROGRAM = """
from driftloop.kernels.jit.cache import KernelCache
from driftloop.kernels.jit.compile import kernel

@kernel
def double(x):
    return 2 * x

double._cache = KernelCache(double.py_func)
print(double(4), kernel(lambda x: double(x) + 1)(4), end=" ")
print("loaded", sum(double.stats.cache_hits.values()))
"""


class Marker:
    def __reduce__(self):
        return print, ("unpickled",)


def run(folder):
    environment = os.environ | {"DRIFTLOOP_CACHE_DIR": str(folder)}
    command = [sys.executable, "-c", PROGRAM]
    return subprocess.check_output(command, env=environment, text=True, umask=0)


def test_they_are_loaded_and_linked_again_unless_others_could_have_written_them(tmp_path):
    assert run(tmp_path) == "8 9 loaded 0\n"
    folder = tmp_path / "kernels"
    (file,) = folder.glob("*.nbc")
    file.write_bytes(pickle.dumps(Marker()))
    file.chmod(0o666)
    folder.chmod(0o777)
    assert run(tmp_path) == "8 9 loaded 0\n"
    assert [path.stat().st_mode & 0o022 for path in (folder, file)] == [0, 0]
    assert run(tmp_path) == "8 9 loaded 1\n"
