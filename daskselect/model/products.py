"""`CrossProducts`: everything that the one pass keeps of the rows."""

from __future__ import annotations

import html
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..linalg.absorbed import within
from ..linalg.blas import blas_for
from ..linalg.lapack import Floats
from ..linalg.scatter import ALIAS_TOLERANCE, Scatter, merge_all
from ..messages import Either, Option, find_names, refusal
from .coding import Coding
from .conventions import Conventions
from .objective import Objective
from .schema import Schema, join
from .terms import Level, Term
from .terms.base import sort_cells

MANY_FOLDS = 10  # beyond this, training sets are formed from running merges


class Part(NamedTuple):
    """Names a set of rows.

    The `fold` parts are disjoint and make up the rows that models are fitted on. `train` and `test`
    parts come from a splitter whose test sets do not. `holdout` parts stand apart: number 0 is all
    of it, or else the numbers from 1 on are blocks of whole groups.
    """

    kind: str = "fold"
    number: int = 0


@dataclass(frozen=True)
class Settings:
    """What two summaries must share, beside their columns, for their sum to mean something."""

    weight_kind: str | None = None  # None without weights
    missing: str = "raise"
    n_folds: int = 0
    overlapping_splits: bool = False  # the folds are `train` and `test` parts
    groups: str | None = None  # None where nothing was dealt
    holdout: float | str | None = None  # a share, or a filter as text
    random_state: int | None = None  # None where nothing was drawn
    array_width: int | None = None  # of the input, where its columns had no names
    min_frequency: int = 0


@dataclass(frozen=True)
class Findings:
    """What a pass met on its way. It travels with results, as a worker's warning reaches no one."""

    n_dropped: int = 0
    missing_counts: Counter[str] = field(default_factory=Counter)
    dropped_weight: float = 0.0  # of the dropped rows that have a target
    dropped_total: float = 0.0  # their weighted sum of it
    group_labels: frozenset[str] = frozenset()  # "version 1", and "changed" since that version
    date_formats: Mapping[str, str | None] = field(default_factory=dict)
    # With `by`: each group's missing numbers in each column, and under None its dropped rows.
    missing_by_group: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    conventions: Conventions = field(default_factory=Conventions)

    def __add__(self, other: Findings) -> Findings:
        return Findings(
            self.n_dropped + other.n_dropped,
            self.missing_counts + other.missing_counts,
            self.dropped_weight + other.dropped_weight,
            self.dropped_total + other.dropped_total,
            self.group_labels | other.group_labels,
            {**other.date_formats, **self.date_formats},
            self.missing_by_group + other.missing_by_group,
            self.conventions + other.conventions,
        )


@dataclass(frozen=True, eq=False, repr=False)
class CrossProducts:
    """The summary that `scan` returns, from which every linear model of its features follows.

    It is a value: `select`, `drop` and `+` give a new one and read no row. Matrices have a
    column per name in `column_names`, and are weighted if the rows were.

    Attributes
    ----------
    n_samples, n_holdout, n_dropped, n_folds : int
        The rows that models are fitted on, those set aside and those dropped; and the folds.
    missing_counts : dict
        The missing numbers of each column that had any.
    feature_names, column_names : list of str
        The features; and their columns, with each categorical as its levels other than the base.
    target_name : str
    target_names : list of str
    group_labels : list of str
        With `by`, the label of each group. Rows that have none are the group `<missing>`.
    xtx, xty, mean : numpy.ndarray
        X'X, X'y and the columns' means, with no column of ones.

    Examples
    --------
    >>> from daskselect import scan
    >>> products = scan([[1, 0], [2, 1], [3, 5]], [1, 2, 4])
    >>> products.n_samples, products.feature_names
    (3, ['x0', 'x1'])
    >>> (products + products).drop(["x1"]).xtx.round(9)
    array([[28.]])
    """

    schema: Schema
    parts: Mapping[Part, Any]  # each a `Scatter`, or with `by` a `Stack`
    settings: Settings
    findings: Findings = field(default_factory=Findings)

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.schema.terms

    @property
    def n_samples(self) -> int:
        """The rows that models are fitted on; frequency weights repeat them."""
        return self._count("fold")

    @property
    def n_holdout(self) -> int:
        return self._count("holdout")

    @property
    def n_dropped(self) -> int:
        return self.findings.n_dropped

    @property
    def missing_counts(self) -> dict[str, int]:
        return dict(self.findings.missing_counts)

    @property
    def n_folds(self) -> int:
        return self.settings.n_folds

    @property
    def target_name(self) -> str:
        return ", ".join(self.target_names)

    @property
    def target_names(self) -> list[str]:
        return [target.name for target in self.schema.targets]

    @property
    def group_labels(self) -> list[str]:
        return []

    @property
    def feature_names(self) -> list[str]:
        return self.schema.names

    @property
    def column_names(self) -> list[str]:
        return list(self._as_named().coding.column_names)

    @property
    def mean(self) -> Floats:
        return self._as_named().scatter.x_mean

    @property
    def xtx(self) -> Floats:
        columns = self._about_zero().X
        return columns.T @ columns

    @property
    def xty(self) -> Floats:
        objective = self._about_zero()
        return objective.y @ objective.X

    def corr(self) -> Floats:
        """The correlations of the columns; NaN for a constant one."""
        objective = self._as_named()
        columns = objective.X / np.where(objective.is_constant, np.nan, objective.scatter.x_spreads)
        return columns.T @ columns

    def select(self, names: str | Iterable[str]) -> CrossProducts:
        """Keep these features, in this order. Rows dropped in the pass stay dropped.

        Parameters
        ----------
        names : str or list of str
            An interaction or a spline needs its parents among them.

        Returns
        -------
        CrossProducts
        """
        chosen = find_names(names, self.feature_names, "select")
        schema = self.schema.with_terms(self.terms[number] for number in chosen)
        kept = set(schema.names)
        for term in schema.terms:
            if absent := [name for name in term.parents if name not in kept]:
                raise ValueError(f"The term {term.name!r} needs {absent[0]!r} selected too.")
        return self.in_columns(schema, self.schema.columns_of(chosen))

    def drop(self, names: str | Iterable[str]) -> CrossProducts:
        """Leave out these features, and the interactions and splines that they are part of.

        Parameters
        ----------
        names : str or list of str

        Returns
        -------
        CrossProducts
        """
        known = self.feature_names
        gone = {known[number] for number in find_names(names, known, "drop")}
        return self.select(t.name for t in self.terms if gone.isdisjoint([t.name, *t.parents]))

    def for_target(self, name: str) -> CrossProducts:
        """The summary of one of several targets.

        Parameters
        ----------
        name : str
            One of `target_names`.

        Returns
        -------
        CrossProducts
        """
        (number,) = find_names(name, self.target_names, "for_target")
        schema = replace(self.schema, targets=(self.schema.targets[number],))
        one = self.in_columns(schema, self.schema.columns_of(range(len(self.terms)), [number]))
        if number:  # the mean of the dropped rows is known only for the first target
            return replace(one, findings=replace(self.findings, dropped_weight=0, dropped_total=0))
        return one

    def for_group(self, label: object) -> CrossProducts:
        """The summary of one group of `by`, with the levels that occur in it.

        Parameters
        ----------
        label : str, number or date
            One of `group_labels`, or a value that has that label.

        Returns
        -------
        CrossProducts
        """
        raise refusal("This summary has no groups. Scan with ", Option("by", ...), ".")

    def pooled(self) -> CrossProducts:
        """The summary of the rows of all groups, as a scan without `by` gives it."""
        return self

    def __add__(self, other: CrossProducts) -> CrossProducts:
        """The summary of both sets of rows. Features and levels are matched by name."""
        if not isinstance(other, CrossProducts):
            return NotImplemented
        other = other._arranged_like(self)
        mine, other = self._labelled_like(other), other._labelled_like(self)
        schema = mine.schema.union(other.schema)
        parts = mine.parts_in(schema)
        for part, scatter in other.parts_in(schema).items():
            parts[part] = parts[part].merge(scatter) if part in parts else scatter
        return type(self)(schema, parts, self.settings, self.findings + other.findings)

    def __radd__(self, start: int) -> CrossProducts:
        return self if start == 0 else NotImplemented  # so that `sum` works

    def __repr__(self) -> str:
        facts = [f"{self.n_samples:,} rows", f"{len(self.terms):,} features"]
        facts.append(f"target {', '.join(map(repr, self.target_names))}")
        extras = [(len(self.group_labels), f"groups by {self.schema.by!r}")]
        extras += [(self.n_folds, "folds"), (self.n_holdout, "held out")]
        extras += [(self.n_dropped, "dropped")]
        facts += [f"{count:,} {what}" for count, what in extras if count]
        return f"CrossProducts({', '.join(facts)})"

    def _repr_html_(self) -> str:
        names = html.escape(", ".join(self.feature_names))
        return f"<details><summary>{html.escape(repr(self))}</summary><p>{names}</p></details>"

    def __getstate__(self) -> dict[str, object]:
        return {name: vars(self)[name] for name in ("schema", "parts", "settings", "findings")}

    # What follows is for the package's own use.

    @property
    def width(self) -> int:
        return self.schema.width

    def objective(
        self, intercept: bool = True, scatter: Scatter | None = None, **style: Any
    ) -> Objective:
        """Least squares on the used rows, or on `scatter`. `style` is as for `Coding.of`."""
        scatter = self.used_scatter if scatter is None else scatter
        is_frequency = self.settings.weight_kind == "frequency"
        return Objective.of(self.coding(intercept, scatter, **style), scatter, is_frequency)

    def require_one_model(self) -> None:
        self.schema.require_one_model()

    def coding(self, intercept: bool, scatter: Scatter, **style: Any) -> Coding:
        self.require_one_model()
        style.setdefault("min_frequency", self.settings.min_frequency)
        return Coding.of(self.schema, scatter, intercept, counts=self.row_counts(scatter), **style)

    def row_counts(self, scatter: Scatter) -> Floats:
        """The rows in each cell. Frequency weights repeat those of a level."""
        if self.settings.weight_kind != "frequency":
            return scatter.x_counts
        is_level = [t.is_categorical for t in self.terms for _ in t.cells]
        return np.where(is_level, np.rint(scatter.x_mean * scatter.weight), scatter.x_counts)

    def parts_of(self, kind: str) -> list[Part]:
        return sorted(part for part in self.parts if part.kind == kind)

    @property
    def test_parts(self) -> list[Part]:
        """The test sets that hold any row, and have rows to train on."""
        if self.settings.overlapping_splits:
            return [test for test in self.parts_of("test") if ("train", test.number) in self.parts]
        return self.parts_of("fold") if self.n_folds else []

    def training_parts(self, test: Part) -> list[Part]:
        if self.settings.overlapping_splits:
            return [Part("train", test.number)]
        return [part for part in self.parts_of("fold") if part != test]

    def merged(self, parts: Collection[Part]) -> Scatter:
        with blas_for(self.width):  # so that its bits do not depend on who asks first
            return merge_all(self.parts[part] for part in parts)

    def scatter_of(self, parts: Collection[Part]) -> Scatter:
        """The scatter of some parts, with any absorbed effects swept out."""
        return self._swept(self.merged(parts))

    def training_scatter(self, test: Part) -> Scatter:
        if self.n_folds <= MANY_FOLDS or self.settings.overlapping_splits:
            return self.scatter_of(self.training_parts(test))
        return self._swept(merge_all(self._merges_around[test]))

    @cached_property
    def used_scatter(self) -> Scatter:
        return self.scatter_of(self.parts_of("fold"))

    def copies_of_target(self) -> list[str]:
        """The features that are the target itself."""
        scatter = self.used_scatter
        target = scatter.y_centred
        noise = ALIAS_TOLERANCE * math.hypot(spread := math.sqrt(target @ target), scatter.y_mean)
        same_mean = np.abs(scatter.mean - scatter.y_mean) <= noise
        if np.count_nonzero(same_mean) < 2 or not spread:
            return []
        return [
            term.name
            for term, place in zip(self.terms, self.schema.places)
            if not term.is_categorical and same_mean[place[-1]]
            if np.linalg.norm(scatter.centred[:, place[-1]] - target) <= noise
        ]

    def in_columns(self, schema: Schema, columns: Any) -> CrossProducts:
        """The summary of some columns, which `schema` describes."""
        parts = {part: scatter.select(columns) for part, scatter in self.parts.items()}
        return replace(self, schema=schema, parts=parts)

    def relabelled(self, labels: Mapping[str, Mapping[Level, Level]]) -> CrossProducts:
        """With new labels for some levels of some categoricals. Levels that get one label merge."""
        if not labels:
            return self
        terms, columns, start = [], [], 0
        for term in (*self.terms, *self.schema.targets):
            maps = [labels.get(part.name, {}) for part in term.parts]
            cells = [tuple(new.get(x, x) for new, x in zip(maps, cell)) for cell in term.cells]
            place = {cell: number for number, cell in enumerate(sort_cells(set(cells)), start)}
            terms.append(replace(term, cells=tuple(place)))
            columns += [place[cell] for cell in cells]
            start += len(place)
        sums = csr_array((np.ones(len(columns)), (np.arange(len(columns)), columns)))
        parts = {part: scatter.times(sums) for part, scatter in self.parts.items()}
        return replace(self, schema=self.schema.with_terms(terms[: len(self.terms)]), parts=parts)

    def parts_in(self, wider: Schema) -> dict[Part, Scatter]:
        """The parts, with a column of zeros for each cell that is new to them."""
        columns = self.schema.places_in(wider)
        return {part: scatter.spread(columns, wider.width) for part, scatter in self.parts.items()}

    def _labelled_like(self, other: CrossProducts) -> CrossProducts:
        new = {a.name: a.relabelling_for(b) for a, b in zip(self.terms, other.terms)}
        return self.relabelled({name: labels for name, labels in new.items() if labels})

    def _swept(self, scatter: Scatter) -> Scatter:
        return within(scatter) if self.schema.absorb else scatter

    @cached_property
    def _merges_around(self) -> dict[Part, Sequence[Scatter]]:
        """For each fold, the merge of those before it and of those after it."""
        folds = self.parts_of("fold")
        each = [self.parts[fold] for fold in folds]
        before, after = (list(accumulate(run, Scatter.merge)) for run in (each, each[::-1]))
        return {
            fold: [*before[:i][-1:], *after[: len(folds) - 1 - i][-1:]]
            for i, fold in enumerate(folds)
        }

    def _as_named(self) -> Objective:
        return self.objective(by_name=set(self.feature_names), min_frequency=0)

    def _about_zero(self) -> Objective:
        named = self._as_named()
        return replace(named, coding=replace(named.coding, intercept=False))

    def _count(self, kind: str) -> int:
        repeats = self.settings.weight_kind == "frequency"
        parts = (self.parts[part] for part in self.parts_of(kind))
        return round(sum(scatter.weight if repeats else scatter.n_rows for scatter in parts))

    def _arranged_like(self, model: CrossProducts) -> CrossProducts:
        """With the other's order of features, and of the parts of each interaction."""
        wanted = set(model.feature_names)
        own = {}
        for term, place in zip(self.terms, self.schema.places):
            if term.name not in wanted and (flipped := term.flipped()).name in wanted:
                column_of, cells = dict(zip(flipped.cells, place)), sort_cells(flipped.cells)
                term, place = replace(flipped, cells=cells), np.array([column_of[c] for c in cells])
            own[term.name] = term, place
        model._require_same_settings(self, own.keys())
        if self.feature_names == model.feature_names:
            return self
        schema = self.schema.with_terms(own[name][0] for name in model.feature_names)
        places = [own[name][1] for name in model.feature_names]
        return self.in_columns(schema, join([*places, self.schema.columns_of([])]))

    def _require_same_settings(self, other: CrossProducts, names: Collection[str]) -> None:
        mine, theirs = (
            asdict(each.settings)
            | {"target": [target.column_name(target.cells[0]) for target in each.schema.targets]}
            | {role: getattr(each.schema, role) for role in ("offset", "by", "absorb")}
            for each in (self, other)
        )
        differences = [
            f"{name} is {mine[name]!r} in one and {theirs[name]!r} in the other"
            for name in mine
            if mine[name] != theirs[name]
        ]
        if unshared := sorted(set(self.feature_names) ^ set(names)):
            differences.append(f"only one has the features {unshared[:10]}")
        if differences:
            raise refusal(
                f"These summaries cannot be added: {'; '.join(differences)}. Scan both with "
                "the same settings, and use ",
                Either("select()", "--columns"),
                " to match their features.",
            )
        problem = "These summaries cannot be added"
        self.findings.conventions.require_same_zones(other.findings.conventions, problem)
        if len(self.findings.group_labels | other.findings.group_labels) > 1:
            raise ValueError(
                "These summaries cannot be added: one was saved by daskselect 0.1, which could "
                f"label the groups in {self.settings.groups!r} otherwise, and so put them in other "
                "folds. Scan its rows again."
            )
