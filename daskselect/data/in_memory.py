"""Rows that are already in this process, cut into slices for its threads."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from dask.task_spec import Task

from .running.tasks import Tasks, new_keys
from .source import Work, task_bytes
from .tables.containers import column_kinds, is_lazy, to_arrow, to_table
from .tables.roles import shown_name
from .tables.table import Table


class MemorySource:
    index_columns: Collection[str] = ()

    def __init__(self, X: Any, vectors: Mapping[str, Any]) -> None:
        self.kinds = column_kinds(X)
        self.n_rows: int | None = X.shape[0]
        self._X = X
        self._vectors = {k: v.compute() if is_lazy(v) else v for k, v in vectors.items()}
        for role, vector in self._vectors.items():
            require_same_length(X, vector, name := shown_name(role))
            if _is_reordered(X, vector):
                raise ValueError(
                    f"{name} has the index of X in another order. Align it with "
                    f"{name}.loc[X.index], or pass {name}.to_numpy() to pair by position."
                )

    def tasks(self, work: Work, columns: Sequence[str], as_labels: Collection[str]) -> Tasks:
        table = with_vectors(to_table(self._X, columns), self._vectors)
        is_sparse = scipy.sparse.issparse(self._X)
        size = 12 * self._X.nnz if is_sparse else 8 * table.n_rows * len(columns)
        n_tasks = max(1, min(-(-size // task_bytes(size, len(columns))), table.n_rows))
        cuts = [table.n_rows * number // n_tasks for number in range(n_tasks + 1)]
        keys = new_keys("scan", n_tasks)
        graph = {
            key: Task(
                key, partial(_read_slice, partial(work, n_tasks, key[1]), table, slice(*ends))
            )
            for key, ends in zip(keys, pairwise(cuts))
        }
        return Tasks(graph, keys, in_memory=True)


def with_vectors(table: Table, vectors: Mapping[str, Any]) -> Table:
    return table.with_columns({name: to_arrow(vector, name) for name, vector in vectors.items()})


def require_same_length(X: Any, vector: Any, name: str, where: str = "") -> None:
    if X.shape[0] != vector.shape[0]:
        raise ValueError(
            f"X has {X.shape[0]:,} rows{where} but {name} has {vector.shape[0]:,}: found "
            f"inconsistent numbers of samples. Take both from the same rows, or make {name} a "
            "column of X and pass its name."
        )


def _read_slice(work: Callable[[list[Table]], Any], table: Table, rows: slice) -> Any:
    is_whole = rows.stop - rows.start == table.n_rows
    return work([table if is_whole else table.rows(rows)])


def _is_reordered(X: Any, vector: Any) -> bool:
    if not (isinstance(X, pd.DataFrame) and isinstance(vector, pd.Series)):
        return False
    return not X.index.equals(vector.index) and bool(np.all(vector.index.isin(X.index)))
