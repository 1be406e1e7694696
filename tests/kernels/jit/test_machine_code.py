"""Kernels that come from the cache, in a process that has compiled nothing."""

import os
import subprocess
import sys

import pytest

from driftloop.kernels.jit.compile import JIT_DISABLED

PROGRAM = """
import sys
import numba, numpy as np
from driftloop.kernels.jit.cache import KernelCache
from driftloop.kernels.jit.compile import kernel

def cached(dispatcher):
    dispatcher._cache = KernelCache(dispatcher.py_func)
    return dispatcher

@cached
@kernel
def double(x):
    return 2 * x

@cached
@numba.njit
def allocate(n):
    return np.ones(n).sum()

print(double(4), "numba.np.arraymath" in sys.modules)
print(allocate(3), kernel(lambda x: double(x) + 1)(4))
"""


@pytest.mark.skipif(JIT_DISABLED, reason="Nothing is compiled.")
def test_they_run_without_the_compiler_but_may_need_its_runtime_or_be_linked_again(tmp_path):
    def run():
        environment = os.environ | {"DRIFTLOOP_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True)

    assert run() == "8 True\n3.0 9\n"
    assert run() == "8 False\n3.0 9\n"
