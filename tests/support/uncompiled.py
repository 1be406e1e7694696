"""Runs kernels as plain Python, which takes a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np


def without_compiling(function, folder):
    """The array that a test module's function returns under NUMBA_DISABLE_JIT."""
    program = (
        f"import numpy, sys; from {function.__module__} import {function.__name__} as function;"
        "numpy.save(sys.argv[1], function())"
    )
    subprocess.run(
        [sys.executable, "-W", "ignore", "-c", program, folder / "plain.npy"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        check=True,
    )
    return np.load(folder / "plain.npy")
