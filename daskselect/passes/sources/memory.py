"""Rows that are already in this process, cut into slices for its threads."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.task_spec import Task

from ...compat import shuffles_in
from ...io.base import Request
from ...io.sizes import LARGE_SLICE_BYTES, efficient_bytes, even_cuts, task_bytes
from ...io.tables.columns import SparseColumns
from ...io.tables.containers import is_lazy, to_arrow, to_table
from ...io.tables.table import Table
from ...linalg.blas import THREADED_WIDTH
from ..running.tasks import Tasks, new_keys
from .source import ContainerSource, Work


class MemorySource(ContainerSource):
    is_local = True

    def __init__(self, X: Any) -> None:
        super().__init__(X)
        self.n_rows = X.shape[0]

    def tasks(self, work: Work, request: Request) -> Tasks:
        vectors = {name: self._paired(name, each) for name, each in request.vectors.items()}
        table = with_vectors(to_table(self.X, request.columns), vectors)
        width = request.width
        # BLAS shares a wide slice out among its threads, which spares a merge of two large factors.
        least = efficient_bytes(width) if width >= THREADED_WIDTH else 0
        least = LARGE_SLICE_BYTES if request.cut_for or request.has_levels else least
        cuts = slices(table, width, least)
        keys = new_keys("scan", len(cuts))
        tables = [table] if len(cuts) == 1 else map(table.take, cuts)
        graph = {k: Task(k, partial(work, len(cuts), k[1], [own])) for k, own in zip(keys, tables)}
        return Tasks(graph, keys, is_local=True)

    def _paired(self, name: str, vector: Any) -> Any:
        if is_lazy(vector):
            optimised = vector.optimize() if hasattr(vector, "expr") else vector
            if shuffles_in(optimised.__dask_graph__()):
                raise shuffled_error(name)
            vector = vector.compute()
        require_same_length(self.X, vector, name)
        if _is_reordered(self.X, vector):
            raise ValueError(
                f"{name} has the index of X in another order. Align it with "
                f"{name}.loc[X.index], or pass {name}.to_numpy() to pair by position."
            )
        return vector


def slices(table: Table, width: int, least_bytes: int) -> list[slice]:
    """The rows, in slices that each suit a task on `width` columns."""
    sparse = [group.matrix for group in table.groups if isinstance(group, SparseColumns)]
    n_dense = max(width - sum(matrix.shape[1] for matrix in sparse), 0)
    size = 8 * table.n_rows * n_dense + 12 * sum(matrix.nnz for matrix in sparse)
    count = -(-size // max(least_bytes, task_bytes(size, width)))
    count = min(count + count % 2, table.n_rows) if count > 1 else 1  # cores come in pairs
    return [slice(*cut) for cut in even_cuts(0, table.n_rows, count)]


def shuffled_error(name: str) -> ValueError:
    return ValueError(
        f"X or {name} comes from a Dask merge, sort or shuffle, which orders the rows anew each "
        f"time it is computed, so the two cannot be paired. Make {name} a column of the frame X, "
        "and pass its name."
    )


def with_vectors(table: Table, vectors: Mapping[str, Any]) -> Table:
    return table.with_columns({name: to_arrow(vector, name) for name, vector in vectors.items()})


def require_same_length(X: Any, vector: Any, name: str, where: str = "") -> None:
    if X.shape[0] != vector.shape[0]:
        raise ValueError(
            f"X has {X.shape[0]:,} rows{where} but {name} has {vector.shape[0]:,}: found "
            f"inconsistent numbers of samples. Take both from the same rows, or make {name} a "
            "column of X and pass its name."
        )


def _is_reordered(X: Any, vector: Any) -> bool:
    if not (isinstance(X, pd.DataFrame) and isinstance(vector, pd.Series)):
        return False
    return not X.index.equals(vector.index) and bool(np.all(vector.index.isin(X.index)))
