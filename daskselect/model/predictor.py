"""A fitted model with all that it needs to predict, and nothing of the rows that it came from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from ..linalg.lapack import Floats
from ..linalg.scatter import Keys
from .coding import Coding
from .conventions import Conventions
from .families import Family
from .models import Models
from .terms import Rows
from .terms.base import MISSING_LABEL
from .terms.categories import NA

Member = tuple[str, str]
"""Names one of many models, by its target and its group. That is "" where there are none."""


class EncodableRows(Rows, Protocol):
    def predict(self, models: Models) -> Floats:
        """A column for each model's linear predictor."""

    def matrix(self, coding: Coding) -> Floats:
        """The rows in a coding's model columns."""


@dataclass(frozen=True)
class Outcome:
    """How the target follows from the linear predictor."""

    column: str
    log: bool = False
    family: Family | None = None  # None for least squares
    offset: str | None = None
    exposure: str | None = None
    classes: tuple[Any, ...] = ()  # the two values of a yes/no target, in sorted order
    event: int = 1  # which of them is modelled
    event_label: str | None = None  # None where the target is read as numbers
    typical: float = 0.0  # the linear predictor that gives the target's mean

    def observed(self, rows: Rows) -> Floats:
        """In the target's units; for a yes/no target, 1 for the event."""
        if self.event_label is None:
            return rows.floats(self.column)
        labels, codes, _ = rows.levels(self.column)
        return np.array([label == self.event_label for label in labels], float)[codes]

    def known(self, rows: Rows) -> Any:
        """The part of the linear predictor that has no coefficient, as a column."""
        if self.exposure is not None:
            with np.errstate(divide="ignore", invalid="ignore"):
                return np.log(rows.floats(self.exposure))[:, None]
        return 0.0 if self.offset is None else rows.floats(self.offset)[:, None]

    def mean(self, eta: Floats) -> Floats:
        """The prediction; for a yes/no target, the probability of the event."""
        if self.family is not None:
            return self.family.link.mean(eta)
        return np.exp(eta) if self.log else eta

    def probabilities(self, mean: Floats) -> Floats:
        """A column for each class."""
        return np.column_stack([1 - mean, mean] if self.event else [mean, 1 - mean])

    def labels(self, mean: Floats) -> np.ndarray:
        """The likelier class; None, or NaN, for a row without a prediction."""
        labels = np.array(self.classes)[self.probabilities(mean).argmax(axis=1)]
        if np.isnan(mean).any():
            blank: Any = np.nan if labels.dtype.kind in "iuf" else None
            return np.where(np.isnan(mean), blank, labels)
        return labels


@dataclass(frozen=True, eq=False)
class Predictor:
    models: Models  # one, in the columns that have a coefficient
    outcome: Outcome
    selected: Sequence[str]  # the terms
    features: Sequence[str]  # every column that was offered to the fit
    used: Sequence[str]  # those that the selected terms read
    array_width: int | None = None  # of the data, if its columns had no names
    fills_holes: bool = False  # as under missing="indicator"
    date_formats: Mapping[str, str | None] = field(default_factory=dict)  # of each column of dates
    effects: Mapping[str, tuple[Keys, Floats]] = field(default_factory=dict)  # absorbed, by level
    has_offset_column: bool = True  # or else an offset was passed beside X, and must be again
    conventions: Conventions = field(default_factory=Conventions)

    is_linear: ClassVar[bool] = True

    def apply(self, rows: EncodableRows) -> Floats:
        """The linear predictor, before any absorbed effects. An infinite input gives NaN."""
        eta, known = rows.predict(self.models), self.outcome.known(rows)
        eta[np.isinf(eta)] = np.nan
        if np.ndim(known):  # it is -inf for an exposure of 0, whose prediction is 0
            eta += np.where(known == np.inf, np.nan, known)
        return eta[:, 0]

    def member(self, target: str, group: str) -> Predictor | None:
        """The model for these rows, if there is one."""
        return self

    @property
    def targets(self) -> Sequence[str]:
        return [self.outcome.column]

    @property
    def by(self) -> str | None:
        return None

    @property
    def inputs(self) -> list[str]:
        """The columns that its terms and effects read."""
        return list(dict.fromkeys([*self.models.coding.inputs, *self.effects]))

    @property
    def columns(self) -> list[str]:
        """Its inputs, and any offset or exposure."""
        known = self.outcome.offset or self.outcome.exposure
        return list(dict.fromkeys([*self.inputs, *([known] if known else [])]))

    @property
    def labels(self) -> list[str]:
        """Those of its inputs whose values name things."""
        numbers = {name for term in self.models.coding.terms for name in term.numbers}
        return [name for name in self.inputs if name not in numbers]

    def renamed(self, names: Mapping[str, str]) -> Predictor:
        """For rows whose columns go by other names."""
        return replace(
            self,
            models=replace(self.models, coding=self.models.coding.renamed(dict(names))),
            date_formats={names[k]: v for k, v in self.date_formats.items() if k in names},
            conventions=self.conventions.renamed(names),
            effects={names[name]: each for name, each in self.effects.items()},
        )


@dataclass(frozen=True, eq=False)
class Predictors(Predictor):
    """A predictor for each target and group. Its inherited fields hold what they all share."""

    members: Mapping[Member, Predictor] = field(default_factory=dict)
    targets: Sequence[str] = ()
    by: str | None = None
    has_by_column: bool = True  # or else the groups are passed beside X

    @classmethod
    def of(
        cls, members: Mapping[Member, Predictor], targets: Sequence[str], by: str | None
    ) -> Predictors:
        every = list(members.values())
        shared: dict[str, Any] = vars(every[0]) | {
            "features": max((each.features for each in every), key=len),
            "date_formats": {k: v for each in every for k, v in each.date_formats.items()},
            "conventions": sum((each.conventions for each in every), Conventions()),
        }
        return cls(**shared, members=members, targets=targets, by=by)

    @cached_property
    def inputs(self) -> list[str]:
        return self._with_by(name for each in self.members.values() for name in each.inputs)

    @cached_property
    def labels(self) -> list[str]:
        return self._with_by(name for each in self.members.values() for name in each.labels)

    def renamed(self, names: Mapping[str, str]) -> Predictors:
        if all(old == new for old, new in names.items()):
            return self
        return replace(
            self,
            members={key: each.renamed(names) for key, each in self.members.items()},
            date_formats={names[k]: v for k, v in self.date_formats.items() if k in names},
            conventions=self.conventions.renamed(names),
            by=self.by and names.get(self.by, self.by),
        )

    def member(self, target: str, group: str) -> Predictor | None:
        own = self.members.get((target, self._synonyms.get(group, group)))
        return own and replace(own, outcome=replace(own.outcome, offset=self.outcome.offset))

    @cached_property
    def _synonyms(self) -> dict[str, str]:
        """As for a level, a text file's lone `NA` and a frame's NaN are one group."""
        known = {group for _, group in self.members} & {NA, MISSING_LABEL}
        if known == {NA} and self.conventions.from_text:
            return {MISSING_LABEL: NA}
        return {NA: MISSING_LABEL} if known == {MISSING_LABEL} else {}

    def _with_by(self, names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys([*names, *([self.by] if self.by and self.has_by_column else [])]))
