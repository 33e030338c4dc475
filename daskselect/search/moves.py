"""The moves open to a search, their tests, and the steps that record them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..linalg.lapack import Floats, Ints
from ..model.objective import Objective
from ..model.significance import Test, log_p_value

TIE = 1e-10  # figures this close differ by rounding alone, so column order decides

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""Applies a function to each item, perhaps in parallel."""


class Step(NamedTuple):
    """One row of a path, with the model that it leaves."""

    action: str  # start, add, drop, aliased or retain
    term: int | None
    n_terms: int
    loss: float  # the residual sum of squares, or the deviance
    rank: int
    test: Test = Test()


@dataclass(eq=False, slots=True)
class Moves:
    """Terms that could each be added to a model (`sign` 1), or dropped from it (`sign` -1)."""

    model: Model
    sign: int
    terms: Ints  # in column order
    df: Ints
    change: Floats  # in the loss, never negative
    given: Test | None = None  # robust tests, in place of those that follow from `change`

    def __len__(self) -> int:
        return len(self.terms)

    def where(self, allowed: np.ndarray) -> Moves:
        terms, df, change = self.terms[allowed], self.df[allowed], self.change[allowed]
        given = self.given and self.tests(allowed)
        return replace(self, terms=terms, df=df, change=change, given=given)

    def tests(self, which: Any = slice(None)) -> Test:
        if self.given:
            return Test(*(each[which] for each in self.given))
        model, df, change = self.model, self.df[which], self.change[which]
        if self.sign < 0:
            return model.objective.test(change, df, model.rss, model.rank)
        rss = np.maximum(model.rss - change, model.rss_floor)
        return model.objective.test(change, df, rss, model.rank + df)

    def strength(self) -> Floats:
        """Rises with significance, also where every p-value underflows."""
        if not len(self) or not (self.given or np.count_nonzero(self.df != self.df[0])):
            return self.change
        f_values, df, df_resid = self.tests()
        return -log_p_value(f_values, np.maximum(df, 1), df_resid)

    def weakest(self) -> int:
        return first_least(self.strength())

    def strongest(self) -> int:
        return first_least(-self.strength())

    def loss_after(self, change: Any) -> Any:
        model = self.model
        return np.maximum(model.rss - self.sign * change, model.rss_floor) + model.objective.excess

    def refitted_loss(self, move: int) -> float:
        """The loss after a move, from a fit of that model."""
        return self.model.objective.fitted_loss(
            sorted({*self.model.terms} ^ {int(self.terms[move])})
        )

    def step(self, move: int) -> Step:
        model, sign, df = self.model, self.sign, int(self.df[move])
        action = "aliased" if not df else "add" if sign > 0 else "drop"
        loss, test = float(self.loss_after(self.change[move])), self.tests(move) if df else Test()
        term, rank = int(self.terms[move]), model.rank + sign * df
        return Step(action, term, model.n_terms + sign, loss, rank, test)


class Model(ABC):
    """A set of terms that a search changes one at a time."""

    objective: Objective
    rss: float  # never below `rss_floor`, so that rounding cannot make a feature look useful
    rss_floor: float
    rank: int

    def __init__(self, objective: Objective, terms: Iterable[int]) -> None:
        self.holds = np.zeros(objective.n_terms, bool)
        self.holds[list(terms)] = True
        self.n_terms = int(np.count_nonzero(self.holds))
        pairs = [(c, p) for c, parents in objective.coding.parents.items() for p in parents]
        self._children, self._parents = np.array(pairs, np.intp).reshape(-1, 2).T
        self._use(objective.confirm(self.terms, self._in_play(), exact=False))

    @abstractmethod
    def moves(self) -> Moves: ...

    @abstractmethod
    def _in_play(self) -> list[int] | None:
        """The terms that its moves concern; None for all."""

    @abstractmethod
    def _next_change(self) -> float:
        """Roughly that of the next move."""

    @abstractmethod
    def _start(self) -> None:
        """Work everything out anew from `objective`."""

    @abstractmethod
    def _move(self, term: int) -> None: ...

    @property
    def terms(self) -> list[int]:
        return self.holds.nonzero()[0].tolist()

    @property
    def loss(self) -> float:
        return self.rss + self.objective.excess

    @property
    def is_perfect(self) -> bool:
        return self.rss <= self.rss_floor

    def step(self, action: str, term: int | None = None) -> Step:
        """A step that leaves the model as it is."""
        return Step(action, term, self.n_terms, self.loss, self.rank)

    def choose(self, pick: Callable[[Moves], Step | None], may_end: bool = True) -> Step | None:
        """The step that `pick` proposes. A search ends only where an exact fit confirms it."""
        step = pick(self.moves())
        is_last = may_end and (step is None or step.action == "retain")
        change = 0.0 if step is None else abs(step.loss - self.loss)
        is_doubtful = is_last or self.objective.has_drifted(self._moved, change)
        return self.choose(pick, may_end) if is_doubtful and self.confirm(is_last, change) else step

    def move(self, term: int) -> None:
        """Add the term, or drop it."""
        objective, before = self.objective, self.rss
        self._move(term)
        if objective.has_drifted(self._moved) or objective.has_leverage(
            term, abs(self.rss - before)
        ):
            self.confirm(False, self._next_change())

    def take(self, step: Step) -> Step:
        """Make the move, and give the step with the loss that it really leaves."""
        assert step.term is not None
        self.move(step.term)
        return step._replace(loss=self.loss)

    def confirm(self, exact: bool = True, change: float = 0.0) -> bool:
        """Whether the objective had to be measured again."""
        return self._measure(self._in_play(), exact, change)

    def _measure(self, among: list[int] | None, exact: bool, change: float) -> bool:
        confirmed = self.objective.confirm(self.terms, among, exact, change)
        if is_new := confirmed is not self.objective:
            self._use(confirmed)
        return is_new

    @property
    def _moved(self) -> float:
        return abs(self.rss - self._confirmed_rss) + self.objective.initial_drift

    def _use(self, objective: Objective) -> None:
        self.objective = objective
        self._start()
        self._confirmed_rss = self.rss


def first_least(values: Floats) -> int:
    least = values[values.argmin()]  # quicker than `min` for a few values
    return int((values <= least + TIE * abs(least)).argmax())


def terms_after(start: Iterable[int], steps: Iterable[Step]) -> list[int]:
    """The terms that are left when these steps are taken."""
    terms = set(start)
    for step in steps:
        if step.term is not None and step.action != "retain":
            (terms.add if step.action == "add" else terms.discard)(step.term)
    return sorted(terms)
