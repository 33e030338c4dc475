"""Divide rows into folds and a holdout."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ..io.tables.filters import Filters
from ..io.tables.table import Table
from ..linalg.lapack import Floats, Ints
from ..messages import Option, refusal
from ..model.products import Part
from ..model.terms import Term
from .chunk import Chunk
from .hashing import hash_groups, level_keys, salted
from .running.capacity import require_memory

MAX_FOLDS = 5_000  # each has a summary and a search of its own
HOLDOUT_BLOCKS = 20  # of whole groups, from whose differences the holdout's errors are estimated
FINGERPRINT_ROWS = 64
TELLING_ORDER = 16  # values; fewer can be in too few orders to tell one batch from another


@dataclass(frozen=True, eq=False)
class Splitter:
    """Gives each row its part, and the same one in every pass."""

    target: Term
    seed: int = 0
    n_folds: int = 0
    holdout_share: float = 0.0
    holdout_filter: Filters | None = None
    groups: str | None = None
    hashed: tuple[str, ...] = ()  # for rows that come in no fixed order: the columns that tell them
    given: str | None = None  # the column of each row's fold, or pattern, from the user's splitter
    patterns: np.ndarray | None = None  # (patterns, folds, 2): in the training set, in the test set

    def __post_init__(self) -> None:
        require_few_folds(self.n_folds)

    @property
    def is_random(self) -> bool:
        return bool(self.holdout_share or (self.n_folds and not self.given))

    @property
    def is_by_position(self) -> bool:
        """Whether a row's part depends on where the rows are cut into chunks."""
        return self.is_random and not (self.groups or self.hashed)

    @property
    def columns(self) -> list[str]:
        return [*self.hashed, *(self.holdout_filter.columns if self.holdout_filter else ())]

    @property
    def n_parts(self) -> int:
        """For an estimate of memory. A wide holdout is not kept in blocks."""
        folds = max(self.n_folds, 1) if self.patterns is None else 1 + 2 * self.n_folds
        return folds + bool(self.holdout_share or self.holdout_filter)

    @cached_property
    def _parts(self) -> list[Part]:
        """The disjoint parts, the folds first."""
        folds = range(self.n_folds if self.patterns is None and self.n_folds else 1)
        blocks = range(1, HOLDOUT_BLOCKS + 1) if self.groups else [0]
        return [*(Part("fold", n) for n in folds), *(Part("holdout", n) for n in blocks)]

    def split(
        self, table: Table, is_used: np.ndarray | None, position: tuple[int, ...]
    ) -> Iterator[tuple[Part, Table]]:
        """The used rows of each part. `position` is the table's place in the source."""
        if not (self.n_folds or self.holdout_share or self.holdout_filter):
            yield Part(), table if is_used is None else table.where(is_used)
            return
        folds, is_held, blocks = self._draw(table, position)
        if self.holdout_filter:
            is_held = self.holdout_filter.mask(table)
        if self.given:
            given = table.floats(self.given).astype(np.intp)
            folds = given if self.patterns is None else 0 * given
        n_folds, unused = sum(part.kind == "fold" for part in self._parts), len(self._parts)
        numbers = folds.astype(np.min_scalar_type(unused))  # NumPy radix-sorts small integers
        numbers[is_held] = n_folds + (0 if blocks is None else blocks[is_held])
        if is_used is not None:
            numbers[~is_used] = unused
        order = np.argsort(numbers, kind="stable")
        edges = numbers.searchsorted(np.arange(unused + 1, dtype=numbers.dtype), sorter=order)
        dealt = table.take(order[: edges[-1]])
        for part, (start, stop) in zip(self._parts, pairwise(edges.tolist())):
            if stop > start:
                yield part, dealt.take(slice(start, stop))
        if self.patterns is not None:
            rows = order[: edges[1]]
            for fold in range(self.n_folds):
                for side, kind in enumerate(("train", "test")):
                    yield Part(kind, fold), table.take(rows[self.patterns[given[rows], fold, side]])

    def _draw(self, table: Table, position: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, Any]:
        """Each row's fold, whether it is held out instead, and for groups its block there."""
        n_folds = max(self.n_folds, 1)
        if self.groups or self.hashed:
            hashes = np.zeros(table.n_rows, np.uint64)
            for name in self.hashed:
                keys, codes = level_keys(table.column(name))
                hashes = salted(hashes + keys[codes], self.seed)
            hashes = hash_groups(table.column(self.groups), self.seed) if self.groups else hashes
            is_held = (hashes >> np.uint64(11)) / 2.0**53 < self.holdout_share
            return hashes % n_folds, is_held, hashes % HOLDOUT_BLOCKS if self.groups else None
        # Dealing a shuffled pack, from a random start, keeps even tiny chunks balanced.
        name = self.target.column
        target = (
            Chunk(table).levels(name).codes if self.target.is_categorical else table.floats(name)
        )
        random = np.random.default_rng([self.seed, *position, _fingerprint(target)])
        ranks = random.permutation(table.n_rows)
        n_held = math.ceil(self.holdout_share * table.n_rows - random.random())
        round_ = np.roll(np.arange(n_folds, dtype=np.int16), -random.integers(n_folds))
        return np.tile(round_, table.n_rows // n_folds + 1).take(ranks), ranks < n_held, None


def require_few_folds(n_folds: int) -> None:
    if n_folds > MAX_FOLDS:
        problem = (
            f" gives more than {MAX_FOLDS:,} folds, each of which needs a search. Use 5 or 10."
        )
        raise refusal(Option("cv"), problem)


def apply_splitter(
    cv: Any, n_rows: int, y: Any, groups: Any
) -> tuple[Ints, int, np.ndarray | None]:
    """Each row's fold and their number. If the test sets are no partition of the rows, each
    row gets a pattern instead, and the table of patterns is returned too."""
    splits = cv.split(np.empty((n_rows, 1), bool), y, groups) if hasattr(cv, "split") else cv
    packed: list[np.ndarray] = []
    folds, n_tests, is_partition = np.zeros(n_rows, np.intp), np.zeros(n_rows, np.intp), True
    for number, split in enumerate(splits):
        require_few_folds(number + 1)
        require_memory((number + 1) * n_rows // 4, "Keeping the splits", "Use fewer.")
        train, test = masks = _as_masks(split, n_rows)
        packed.append(np.packbits(masks, axis=1))
        folds[test], is_partition = number, is_partition and bool(np.all(train != test))
        n_tests += test
    if not packed:
        raise ValueError(
            "cv gave no splits. Pass a number of folds, a splitter or a list of splits."
        )
    if is_partition and np.all(n_tests == 1):
        return folds, len(packed), None
    require_memory(6 * len(packed) * n_rows, "Keeping splits that overlap", "Use fewer.")
    member = np.unpackbits(np.array(packed), axis=2, count=n_rows).view(bool).transpose(2, 0, 1)
    bits = np.ascontiguousarray(np.packbits(member.reshape(n_rows, -1), axis=1))
    keys = bits.view(f"V{bits.shape[1]}").ravel()
    _, examples, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return numbers, len(packed), member[examples]


def _as_masks(split: Any, n_rows: int) -> np.ndarray:
    masks = np.zeros((2, n_rows), bool)
    try:
        train, test = (np.arange(n_rows)[rows] for rows in split)
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(
            f"cv must give pairs of training and test positions among {n_rows:,} rows ({error})."
        ) from None
    masks[0, train] = masks[1, test] = True
    if masks.sum() < len(train) + len(test):
        raise ValueError("cv repeats a row within one set. Give repeats as sample_weight instead.")
    return masks


def _fingerprint(target: np.ndarray) -> int:
    """Tells apart batches of one size, such as the 24 hours of each day. If they were dealt alike,
    the sum of their summaries would hold out the same hours every day.

    It goes by the values' order where it can, so that new units or a logarithm change nothing.
    """
    sample = target[:: -(-len(target) // FINGERPRINT_ROWS)]
    marks = np.argsort(sample, kind="stable")
    if len(np.unique(sample)) < TELLING_ORDER or _is_sorted(sample):  # as with rare events
        marks = np.append(marks, np.flatnonzero(target[1:] > target[:-1]))
        if len(target) < TELLING_ORDER or _is_sorted(target):
            marks = np.nan_to_num(target)
    return zlib.crc32(marks.astype("<f8").tobytes())


def _is_sorted(values: Floats) -> bool:
    return bool(np.all(values[1:] >= values[:-1]) or np.all(values[1:] <= values[:-1]))
