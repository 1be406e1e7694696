"""The array types that kernels take. Each is C-contiguous, and carries its rank."""

from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = Annotated[NDArray[np.float64], 1]
Floats2: TypeAlias = Annotated[NDArray[np.float64], 2]
Floats3: TypeAlias = Annotated[NDArray[np.float64], 3]
Singles: TypeAlias = Annotated[NDArray[np.float32], 1]
Singles2: TypeAlias = Annotated[NDArray[np.float32], 2]
Ints: TypeAlias = Annotated[NDArray[np.int64], 1]
Ints2: TypeAlias = Annotated[NDArray[np.int64], 2]
Codes: TypeAlias = Annotated[NDArray[np.int32], 1]
Codes2: TypeAlias = Annotated[NDArray[np.int32], 2]
Bytes: TypeAlias = Annotated[NDArray[np.uint8], 1]
Bytes2: TypeAlias = Annotated[NDArray[np.uint8], 2]
Flags: TypeAlias = Annotated[NDArray[np.bool_], 1]

Scalar = TypeVar("Scalar", bound=np.generic)


def resized(array: NDArray[Scalar], shape: tuple[int, ...], fill: Any = 0) -> NDArray[Scalar]:
    """`array` in the corner of a new one of `shape`, cut or padded with `fill`."""
    if array.shape == shape:
        return array
    result = np.zeros(shape, array.dtype) if fill == 0 else np.full(shape, fill, array.dtype)
    corner = tuple(slice(min(old, new)) for old, new in zip(array.shape, shape, strict=True))
    result[corner] = array[corner]
    return result
