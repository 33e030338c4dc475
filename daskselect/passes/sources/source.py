"""What a pass needs from any source of rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

from ...io.base import Request, Traits
from ...io.tables.containers import column_kinds, has_names, is_frame
from ...io.tables.kinds import Kind, time_zone_of
from ...io.tables.table import Table
from ..running.tasks import Tasks

Work = Callable[[int, int, Iterable[Table]], Any]
"""Reduces the tables of one partition, given the number of partitions and its own."""


class Source(Traits, ABC):
    kinds: dict[str, Kind]
    X: Any = None  # the array or frame, if it is one
    n_rows: int | None = None  # where it is known without reading
    has_names = True

    def column(self, name: str) -> Any:
        """Of an array or a frame."""
        position = list(self.kinds).index(name)
        return self.X.iloc[:, position] if is_frame(self.X) else self.X[:, position]

    def time_zone(self, name: str) -> str | None:
        """That of a column's type."""
        return time_zone_of(self.column(name).dtype) if is_frame(self.X) else None

    @abstractmethod
    def tasks(self, work: Work, request: Request) -> Tasks:
        """One task per partition."""


class ContainerSource(Source):
    """An array or a frame."""

    def __init__(self, X: Any) -> None:
        self.X, self.kinds, self.has_names = X, column_kinds(X), has_names(X)
