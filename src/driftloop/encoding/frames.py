"""Encodes pandas data frames, with the result that their rows would give one by one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from driftloop.encoding.columns import Categories, Values
from driftloop.encoding.features import FeatureEncoder
from driftloop.encoding.values import Verbatim, is_long_id
from driftloop.errors import InvalidValue
from driftloop.kernels.arrays import Floats2

if TYPE_CHECKING:
    import pandas as pd

_SIMPLE = ("string", "boolean", "categorical", "datetime64", "timedelta64", "date")


def encode_frame(features: FeatureEncoder, frame: "pd.DataFrame", grow: bool) -> Iterator[Floats2]:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise InvalidValue(f"Expected a pandas DataFrame, not {type(frame).__name__}.", "features")
    if not frame.columns.is_unique:
        name = str(frame.columns[frame.columns.duplicated()][0])
        raise InvalidValue(f"Two columns are both named {name!r}. Rename one.", name)
    columns = {str(name): _column(series) for name, series in frame.items()}
    return features.encode_columns(columns, grow, len(frame))


def _column(series: "pd.Series") -> Values:
    from pandas.api.types import infer_dtype

    long_ids = series.dtype.kind in "iu" and any(map(is_long_id, (series.min(), series.max())))
    if series.dtype.kind in "iuf" and not long_ids:
        numbers: Values = series.to_numpy(np.float64, na_value=np.nan)
        return numbers
    if infer_dtype(series) not in _SIMPLE:
        return list(series.to_numpy(object))
    codes, values = series.factorize()
    # A categorical's type has been said, so its categories are not guessed to be numbers or times.
    is_typed = series.dtype.name == "category"
    known = [Verbatim(v) if is_typed and type(v) is str else v for v in values.tolist()]
    return Categories(codes.astype(np.int32), known)
