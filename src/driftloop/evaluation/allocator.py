"""Keeps the memory of one batch's arrays for the next's."""

import numpy as np

# The largest block that glibc adapts to is 32 MB.
_BLOCK_BYTES = 30 * 2**20


def keep_freed_memory() -> None:
    """Free one large block, never touched. Other allocators take no notice.

    glibc then keeps up to twice as much free memory. It would otherwise hand each batch's arrays
    back to the system, and faulting their pages in again takes as long as learning the rows.
    """
    np.empty(_BLOCK_BYTES, np.uint8)
