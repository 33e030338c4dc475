"""The groups that `by` divides rows into."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow.compute as pc

from ..io.tables.labels import distinct_labels
from ..io.tables.table import Table
from ..linalg.lapack import Ints
from ..model.terms.base import MISSING_LABEL


def groups_in(table: Table, by: str) -> tuple[np.ndarray, Ints]:
    """The labels in ascending order, and each row's place among them. Blanks are a group too."""
    found, codes = distinct_labels(table.column(by))
    found = pc.replace_substring_regex(found.fill_null(""), "^$", MISSING_LABEL)
    coded = found.dictionary_encode()
    labels = coded.dictionary.to_numpy(zero_copy_only=False)
    order = np.argsort(labels)
    return labels[order], np.argsort(order)[coded.indices.to_numpy()].take(codes)


def by_group(codes: Ints) -> tuple[Ints, Ints]:
    """The numbers of the rows, group after group, and the size of each group."""
    sizes = np.bincount(codes)
    small = codes.astype(np.min_scalar_type(len(sizes)))  # NumPy sorts these without comparing
    return np.argsort(small, kind="stable"), sizes


def rows_by_group(table: Table, by: str | None) -> list[tuple[str, slice | Ints]]:
    """Each group's label and rows. Without `by`, all are one group with an empty label."""
    if not (by and table.n_rows):
        return [("", slice(0, table.n_rows))] if table.n_rows else []
    labels, codes = groups_in(table, by)
    members, sizes = by_group(codes)
    return list(zip(labels, np.split(members, np.cumsum(sizes[:-1]))))


def count_missing(
    table: Table, by: str, names: Iterable[str], among: np.ndarray | None
) -> Counter[tuple[str, str | None]]:
    """Each group's missing numbers in each column; and under None, its rows that lack any."""
    gaps: dict[str | None, np.ndarray] = {name: np.isnan(table.floats(name)) for name in names}
    if not gaps:
        return Counter()
    gaps[None] = np.any(list(gaps.values()), axis=0)
    (labels, codes), counts = groups_in(table, by), Counter[tuple[str, str | None]]()
    for name, is_gap in gaps.items():
        lacking = codes[is_gap if among is None else is_gap & among]
        found, sizes = np.unique(lacking, return_counts=True)
        counts.update({(label, name): n for label, n in zip(labels[found], sizes.tolist())})
    return counts
