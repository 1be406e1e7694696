"""Rows held column by column, as files, generators and data frames give them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Label: TypeAlias = str | int | bool


class Categories(NamedTuple):
    """A nominal column: row `i` holds `values[codes[i]]`, or nothing where its code is -1."""

    codes: NDArray[np.int32]
    values: Sequence[Label]


# A numeric column marks a missing value with NaN.
Column: TypeAlias = NDArray[np.float64] | Categories
Columns: TypeAlias = Mapping[str, Column]
