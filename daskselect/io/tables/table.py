"""One chunk of rows, with its columns found by name whatever container they came in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from ...linalg.lapack import Floats, Ints
from .columns import DATES, ArrowColumns, NamedColumns, PickedColumns, picked


@dataclass(frozen=True, eq=False)
class Table:
    n_rows: int
    groups: Sequence[NamedColumns]
    text: frozenset[str] = field(default_factory=frozenset)  # dictionary-coded only for speed
    is_bulk: bool = False  # as for a `Block`

    def take(self, which: slice | Ints) -> Table:
        if isinstance(which, slice):
            groups = [group.take(which) for group in self.groups]
            return replace(self, n_rows=which.stop - which.start, groups=groups)
        groups = [picked(p, which) if self.is_bulk else p.take(which) for p in self.groups]
        return replace(self, n_rows=len(which), groups=groups)

    def detached(self) -> Table:
        """For keeping: it refers to no larger table that its rows were picked from."""
        groups = [g.whole.take(g.picks) if isinstance(g, PickedColumns) else g for g in self.groups]
        return replace(self, groups=groups, is_bulk=False)

    def where(self, mask: np.ndarray) -> Table:
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def with_columns(self, columns: Mapping[str, pa.Array], are_dates: bool = False) -> Table:
        """They hide any others of their names. Dates can be read as numbers: days since 1970."""
        if not columns:
            return self
        fields = (
            pa.field(k, v.type, metadata=DATES if are_dates else None) for k, v in columns.items()
        )
        added = ArrowColumns(pa.table(list(columns.values()), schema=pa.schema(fields)))
        return replace(self, groups=[*self.groups, added])

    def with_nulls(self, names: Iterable[str]) -> list[str]:
        """Those of these columns in which Arrow marks a value as missing."""
        marked = {name for group in self.groups for name in group.names_with_nulls()}
        return [name for name in names if name in marked] if marked else []

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def column(self, name: str) -> pa.ChunkedArray:
        group, position = self._place(name)
        return self.groups[group].column(position)

    def numbers(self, names: Iterable[str]) -> list[NamedColumns]:
        """Groups that hold these columns, and no others, as numbers."""
        positions: dict[int, list[int]] = {}
        for group, position in sorted(map(self._place, names)):
            positions.setdefault(group, []).append(position)
        return [self.groups[group].numbers(own) for group, own in positions.items()]

    def floats(self, name: str) -> Floats:
        """One column, with NaN where it is missing."""
        if not self.n_rows:
            return np.empty(0)
        return self.numbers([name])[0].read(0, self.n_rows)[:, 0].astype(float, copy=False)

    @cached_property
    def _places(self) -> dict[str, tuple[int, int]]:
        return {
            name: (number, position)
            for number, group in enumerate(self.groups)
            for position, name in enumerate(group.names)
        }

    def _place(self, name: str) -> tuple[int, int]:
        if name not in self._places:
            raise ValueError(
                f"A partition has no column {name!r}, though the frame's metadata lists it. "
                "Give every partition the same columns."
            )
        return self._places[name]
