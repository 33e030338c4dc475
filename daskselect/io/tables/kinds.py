"""What a column's type says about its use in a model."""

from __future__ import annotations

from enum import Enum
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

STRINGS = pa.string(), pa.large_string(), pa.string_view()


class Kind(Enum):
    NUMBER = "numbers"
    TEXT = "text"
    CATEGORY = "categories"
    UNKNOWN = "values of no stated type"  # each partition's values tell
    TIME = "dates or times"
    OTHER = "values that are neither real numbers nor text"


def value_type(type_: pa.DataType) -> pa.DataType:
    """The type of the values, whether or not they are dictionary-encoded."""
    return type_.value_type if pa.types.is_dictionary(type_) else type_


def kind_of_arrow(type_: pa.DataType) -> Kind:
    types = pa.types
    numeric = types.is_floating, types.is_integer, types.is_boolean, types.is_decimal
    if any(test(type_) for test in numeric):
        return Kind.NUMBER
    if type_ in STRINGS or types.is_binary(type_):
        return Kind.TEXT
    if types.is_dictionary(type_):
        return Kind.CATEGORY
    if types.is_null(type_):
        return Kind.UNKNOWN
    return Kind.TIME if types.is_temporal(type_) else Kind.OTHER


def time_zone_of(type_: Any) -> str | None:
    """Of an Arrow type or a pandas dtype."""
    zone = getattr(getattr(type_, "pyarrow_dtype", type_), "tz", None)
    name = zone and pa.timestamp("s", zone).tz
    return "UTC" if name in ("Etc/UTC", "+00:00") else name


def kind_of_dtype(dtype: Any) -> Kind:
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return Kind.NUMBER
    if isinstance(dtype, pd.ArrowDtype):
        return kind_of_arrow(dtype.pyarrow_dtype)
    if isinstance(dtype, pd.CategoricalDtype):
        return Kind.CATEGORY
    if isinstance(dtype, pd.StringDtype) or dtype.kind in "UST":
        return Kind.TEXT
    if dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype):
        return Kind.TIME
    if dtype.kind in "fiub":
        return Kind.NUMBER
    return Kind.UNKNOWN if pd.api.types.is_object_dtype(dtype) else Kind.OTHER
