"""The best subsets so far, and the limits that they set on the rest of the search."""

from __future__ import annotations

from bisect import bisect_right, insort
from collections.abc import Collection, Iterator
from copy import copy, deepcopy
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from .choice import Choice, Subset, Terms
from .tree import Goal

# Residual norms that differ by less than this share of the target's norm are tied.
TIE = 1e-13
# The tree looks this much further, so that its own rounding hides no tied subset.
TREE_SLACK = 10 * TIE


class _Entry(NamedTuple):
    loss: float
    size: int
    subset: Subset
    tied_up_to: float

    def column_order(self) -> tuple[int, Terms]:
        return self.size, self.subset.terms


class Leaderboard:
    """The best subsets so far: one contest for each size wanted, or a single one by loss."""

    def __init__(
        self,
        choice: Choice,
        loss: tuple[np.ndarray, np.ndarray] | None,
        sizes: Collection[int] | None,
        n_best: int,
    ) -> None:
        self.choice, self.n_best = choice, n_best
        levels = max(choice.max_rank, 0) + 1
        limit = np.full(levels, -np.inf)
        self.contests: dict[int | None, list[_Entry]]
        if loss is None:
            self.scale, self.offset = np.ones(levels), np.zeros(levels)
            own_sizes = {size - len(choice.kept) for size in (() if sizes is None else sizes)}
            wanted = [size for size in range(levels) if size in own_sizes]
            self.contests = {size: [] for size in wanted}
            limit[wanted] = np.inf
        else:
            self.scale, self.offset = (
                np.asarray(part)[choice.kept_rank :][:levels] for part in loss
            )
            self.contests = {None: []}
            limit[:] = np.inf
        latest = np.zeros((levels, len(choice.free)), bool)
        self.goal = Goal(
            limit, np.zeros(levels, bool), latest, choice.floor, loss is not None, choice.max_rank
        )
        self._offered: set[Terms] = set()

    def copy(self) -> Leaderboard:
        other = copy(self)
        other.goal = deepcopy(self.goal)
        other.contests = {contest: list(entries) for contest, entries in self.contests.items()}
        other._offered = {subset.terms for subset in self._subsets()}
        return other

    def offer(self, terms: Terms) -> None:
        """Fit a subset and enter it, if it is allowed and new."""
        if terms not in self._offered and self._contest(terms) in self.contests:
            self._offered.add(terms)
            if subset := self.choice.fit(terms):
                self.enter(subset)

    def merge(self, other: Leaderboard) -> None:
        for subset in other._subsets():
            if subset.terms not in self._offered:
                self._offered.add(subset.terms)
                self.enter(subset)

    def leaders(self) -> list[Subset]:
        """Return the subsets whose neighbours are worth a look."""
        if self.goal.by_rank:  # the tree alone would descend to the right size only slowly
            return self.winners()
        return [entries[0].subset for entries in self.contests.values() if entries]

    def winners(self) -> list[Subset]:
        """Return the `n_best` of each contest, best first."""
        winners = []
        for entries in self.contests.values():
            rest = list(entries)
            for _ in entries[: self.n_best]:
                tied = rest[: bisect_right(rest, rest[0].tied_up_to, key=attrgetter("loss"))]
                rest.remove(first := min(tied, key=_Entry.column_order))
                winners.append(first.subset)
        return winners

    def enter(self, subset: Subset) -> None:
        scale, offset = self.scale[subset.rank], self.offset[subset.rank]
        # Perfect fits have the very same RSS; a margin would only tie them with larger ones.
        blurred = self._widened(subset.rss, TIE) if subset.rss > self.choice.floor else subset.rss
        entry = _Entry(
            scale * subset.rss + offset, len(subset.terms), subset, scale * blurred + offset
        )
        contest = self._contest(subset.terms)
        entries = self.contests[contest]
        insort(entries, entry)
        if len(entries) < self.n_best:
            return
        last = entries[self.n_best - 1]
        while entries[-1].loss > last.tied_up_to:
            entries.pop()
        if runners_up := entries[self.n_best :]:  # each stays while it could still win a tie
            latest = max(map(_Entry.column_order, entries[: self.n_best]))
            entries[self.n_best :] = [tie for tie in runners_up if tie.column_order() < latest]
        self._tighten(contest, last.tied_up_to, last.subset)

    def _tighten(self, contest: int | None, reach: float, last: Subset) -> None:
        floor = self.choice.floor
        if contest is None:
            limit = self._widened(np.maximum((reach - self.offset) / self.scale, 0), TREE_SLACK)
            self.goal.limit[:] = np.where(self.scale * floor + self.offset <= reach, limit, -np.inf)
        else:
            self.goal.limit[contest] = self._widened(reach, TREE_SLACK)
        # Only column order can beat a perfect fit of the same size, if size is what a level counts.
        if last.rss <= floor and (contest is not None or (self.choice.columns.width == 1).all()):
            self.goal.exact[len(last.terms)] = True
            self.goal.latest[len(last.terms)] = self.choice.mask(last.terms)

    def _subsets(self) -> Iterator[Subset]:
        return (entry.subset for entries in self.contests.values() for entry in entries)

    def _contest(self, terms: Terms) -> int | None:
        return None if self.goal.by_rank else len(terms)

    def _widened(self, rss: Any, margin: float) -> Any:
        return (rss**0.5 + margin * self.choice.target_norm) ** 2
