"""Turn NumPy, pandas and sparse containers into tables, copying as little as possible."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse

from .columns import ArrowColumns, MatrixColumns, NamedColumns, SparseColumns, arrow_numbers
from .kinds import Kind, kind_of_dtype
from .labels import text_of
from .table import Table

MANY_COLUMNS = 24  # fewer are taken one by one, which is quicker than testing for one matrix
REAL = Real | Decimal | np.bool_
_MOMENTS = {datetime, pd.Timestamp}


def is_lazy(data: object) -> bool:
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(data)


def is_frame(data: object) -> bool:
    """Whether it is a pandas or Dask frame."""
    return hasattr(data, "columns") and hasattr(data, "iloc")


def has_names(X: Any) -> bool:
    """A frame whose columns are merely numbered from 0 has no more names than an array."""
    return is_frame(X) and not X.columns.equals(pd.RangeIndex(len(X.columns)))


def name_of(label: object) -> str:
    """A column's name: the label 3 and the fourth column of an array are both `x3`."""
    if isinstance(label, str):
        return label
    return f"x{label}" if isinstance(label, Integral) else str(label)


def column_names(X: Any) -> list[str]:
    if not is_frame(X):
        return [f"x{position}" for position in range(X.shape[1])]
    names = list(map(name_of, X.columns.tolist()))
    require_unique(names)
    return names


def column_kinds(X: Any) -> dict[str, Kind]:
    names = column_names(X)
    if is_frame(X):
        return dict(zip(names, map(kind_of_dtype, X.dtypes.tolist())))
    return dict.fromkeys(names, kind_of_dtype(X.dtype))


def require_unique(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"Duplicate column names: {repeated}. Rename or remove the repeats.")


def as_container(X: Any) -> Any:
    """X as a Dask collection, a pandas frame, a NumPy matrix or a sparse one."""
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    elif is_lazy(X) or is_frame(X) or scipy.sparse.issparse(X):
        pass
    elif hasattr(X, "to_scipy_sparse"):
        X = X.todense() if X.fill_value else X.to_scipy_sparse()  # SciPy's gaps are zeros
    elif hasattr(X, "to_pandas"):  # Arrow and Polars
        X = X.to_pandas()
    else:
        X = np.asarray(X, dtype=object if _has_text(X) else None)
        if X.dtype.names:
            X = pd.DataFrame(X)
    if X.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, not {X.ndim}-dimensional. Reshape your data: "
            "one feature is X.reshape(-1, 1), or frame[['name']]."
        )
    if not is_frame(X) and np.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns. Call X.compute_chunk_sizes() first.")
    if not is_frame(X) and X.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass the real and imaginary parts apart.")
    return X


def arrow_backed(X: Any) -> Any:
    """An Arrow or Polars table as a pandas frame on the same memory; anything else as it is."""
    X = X.to_arrow() if hasattr(X, "to_arrow") and hasattr(X, "columns") and not is_frame(X) else X
    return X.to_pandas(types_mapper=pd.ArrowDtype) if isinstance(X, pa.Table) else X


def _has_text(rows: Any) -> bool:
    """NumPy would turn all of a list's numbers into text for the sake of one word."""
    return isinstance(rows, list | tuple) and np.asarray(rows).dtype.kind in "US"


def to_table(X: Any, names: Collection[str] | None = None) -> Table:
    """A table of X, which is in memory. Of a frame, it takes only the columns in `names`."""
    X = as_container(X)
    if scipy.sparse.issparse(X):
        matrix = scipy.sparse.csr_array(X, dtype=float)
        return Table(X.shape[0], [SparseColumns(column_names(X), matrix)])
    if isinstance(X, np.ndarray) and X.dtype.kind in "fiub":
        return Table(len(X), [MatrixColumns(column_names(X), X)])
    return Table(len(X), _frame_groups(pd.DataFrame(X) if not is_frame(X) else X, names))


def _frame_groups(frame: pd.DataFrame, names: Collection[str] | None) -> list[NamedColumns]:
    own = column_names(frame)
    wanted = set(own if names is None else names)
    groups: list[NamedColumns] = []
    for positions in _by_number_type(frame) if len(own) >= MANY_COLUMNS else ():
        group = [own[position] for position in positions]
        if not wanted.isdisjoint(group) and _is_one_matrix(frame, positions):
            groups.append(MatrixColumns(group, _as_matrix(frame, positions)))
            wanted.difference_update(group)
    arrow, sparse, strided = {}, {}, {}
    for position, (name, (_, column)) in enumerate(zip(own, frame.items()) if wanted else ()):
        if name not in wanted:
            continue
        values = _values(column)
        if isinstance(values, pd.arrays.SparseArray) and values.fill_value == 0:
            sparse[name] = values
        elif isinstance(values, np.ndarray) and _is_strided(values):
            strided[name] = position
        else:
            arrow[name] = to_arrow(values, name)
    if arrow:
        groups.append(ArrowColumns(pa.table(arrow)))
    if sparse:
        groups.append(SparseColumns(list(sparse), _sparse_matrix(sparse.values(), len(frame))))
    if strided:  # views of a row-major matrix, which is far quicker to read whole
        groups.append(MatrixColumns(list(strided), _as_matrix(frame, list(strided.values()))))
    return groups


def _by_number_type(frame: pd.DataFrame) -> list[list[int]]:
    """The positions of the columns of each NumPy number type that has many."""
    groups = defaultdict(list)
    for position, dtype in enumerate(frame.dtypes.tolist()):
        if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
            groups[dtype].append(position)
    return [positions for positions in groups.values() if len(positions) >= MANY_COLUMNS]


def _is_one_matrix(frame: pd.DataFrame, positions: list[int]) -> bool:
    """Whether pandas gives these columns as a view: two calls then share their memory."""
    head = frame.iloc[:1]
    return np.may_share_memory(_as_matrix(head, positions), _as_matrix(head, positions))


def _as_matrix(frame: pd.DataFrame, positions: list[int]) -> np.ndarray:
    return (frame if len(positions) == frame.shape[1] else frame.iloc[:, positions]).to_numpy()


def _values(column: pd.Series) -> Any:
    """`values` alone would drop a time zone."""
    return column.values if isinstance(column.dtype, np.dtype) else column.array


def _is_strided(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and not values.flags.c_contiguous


def _sparse_matrix(columns: Iterable[Any], n_rows: int) -> scipy.sparse.csr_array:
    values, rows = zip(*((each.sp_values, each.sp_index.indices) for each in columns))
    starts = np.cumsum([0, *map(len, values)])
    parts = np.concatenate(values, dtype=float), np.concatenate(rows), starts
    return scipy.sparse.csc_array(parts, shape=(n_rows, len(values))).tocsr()


def as_vector(vector: Any, name: str) -> Any:
    """One value per row, from a series, a list or a table of one column."""
    if isinstance(vector, np.ma.MaskedArray):
        vector = np.ma.filled(vector.astype(float), np.nan)
    if not (is_lazy(vector) or isinstance(vector, pd.Series | pd.DataFrame)):
        vector = np.asarray(vector)
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector.iloc[:, 0] if is_frame(vector) else vector[:, 0]
    if vector.ndim != 1:
        raise ValueError(
            f"{name} should be a 1d array with one value per row, or the name of a column, but is "
            f"{vector.ndim}-dimensional.{' Fit one target at a time.' if name == 'y' else ''}"
        )
    return vector


def to_arrow(values: Any, name: str) -> pa.Array:
    values = _values(values) if isinstance(values, pd.Series) else values
    if isinstance(values, pd.arrays.SparseArray):
        values = np.asarray(values)
    elif hasattr(values, "todense"):
        values = values.todense()
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        return arrow_numbers(values)
    if isinstance(values, pd.Categorical) and values.categories.dtype.kind not in "fiub":
        labels = pa.array(map(text_of, values.categories), pa.string())
        codes = pa.array(values.codes, mask=values.isna())
        return pa.DictionaryArray.from_arrays(codes, labels, ordered=values.ordered)
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return _mixed_objects(pd.Series(values), name)
    if pa.types.is_temporal(array.type) and getattr(values, "dtype", None) == "O":
        # Arrow gives all the first one's type, which would drop a time of day or change a clock.
        zones = {str(getattr(each, "tzinfo", None)) for each in values[pd.notna(values)]}
        loses_times = pa.types.is_date(array.type) and not _MOMENTS.isdisjoint(map(type, values))
        if loses_times or len(zones) > 1:
            return _mixed_objects(pd.Series(values, dtype=object), name)
    return array


def _mixed_objects(values: pd.Series, name: str) -> pa.Array:
    present = values.dropna()
    if all(isinstance(value, REAL) for value in present):
        if all(isinstance(value, Integral) and abs(int(value)) < 10**76 for value in present):
            ids = [None if pd.isna(value) else int(value) for value in values]
            return pa.array(ids, pa.decimal256(76))  # floats would round long ids into one
        return pa.array(values.where(values.notna(), np.nan).astype(float))
    for value in present:
        if not isinstance(value, str | REAL | date):
            raise TypeError(
                f"Column {name!r} holds {value!r}, but each value of the argument "
                "must be a string or a number. Convert or exclude the column."
            )
    return pa.array(values.map(text_of, na_action="ignore"), pa.string(), from_pandas=True)
