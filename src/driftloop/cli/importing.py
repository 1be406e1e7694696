"""Importing large libraries quickly."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """What is imported within lasts as long as the process, so the collector need never visit it.

    Its visits, during the imports and at exit, would otherwise be a fifth of a command's start-up.
    """
    # NumPy's BLAS starts a thread for each core, which would spin for 2^26 cycles awaiting work.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    modules, collecting = len(sys.modules), gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()
        if collecting:
            gc.enable()
