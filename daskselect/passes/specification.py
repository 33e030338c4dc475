"""What a dataset's options come to, before any row is read: roles, terms and folds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..io.tables.containers import as_vector, is_lazy, name_of
from ..io.tables.filters import Filters
from ..io.tables.kinds import Kind, kind_of_dtype
from ..messages import Option, find_names, must_be, refusal
from ..model.products import Settings
from ..model.schema import Schema
from ..model.terms import Number
from ..parameters import FOLDS, MISSING, WHOLE, check, either, number, one_of, optional, require
from . import planning
from .folds import Splitter, apply_splitter
from .passes import Passes
from .plan import Plan
from .planning import as_names, known_names
from .sources.source import Source

ROLES = "sample_weight", "offset", "exposure", "trials", "groups", "clusters", "by"
DERIVED_TERMS = "splines", "interactions"  # the options that make terms of other features
HOLDOUT = either(
    number("a share between 0 and 1, such as 0.2", lambda value: 0 < value < 1),
    check("a filter", lambda value: isinstance(value, list | tuple) and value),
)
CHECKS = {
    "weight_kind": one_of("precision", "frequency"),
    "missing": MISSING,
    "progress": one_of(None, True, False),
    "cv": FOLDS,
    "holdout": optional(HOLDOUT),
    "date_format": optional(check("text such as '%d/%m/%Y'", lambda value: isinstance(value, str))),
    "min_frequency": optional(WHOLE),
}


class Specification:
    """`options` are those of `Dataset`, once `checked`."""

    def __init__(self, source: Source, options: dict[str, Any]) -> None:
        self.source, self.options = source, options
        self.vectors: dict[str, Any] = {}  # columns that were passed beside X
        targets, absorb = self._targets(), known_names(options["absorb"], source.kinds, "absorb")
        roles = self._roles(targets, absorb)
        named = [*((name, "y") for name in targets), *((name, "absorb") for name in absorb)]
        named += [(name, role) for role, name in roles.items()]

        features = planning.choose_features(source, options, named)
        terms = planning.main_terms(features, source, options)
        self.splines = planning.spline_sizes(options["splines"], terms)
        terms += planning.interaction_terms(options["interactions"], terms, source.kinds)
        outcomes = tuple(Number(name, name in as_names(options["log"])) for name in targets)
        self.schema = Schema(tuple(terms), outcomes, absorb=tuple(absorb), **roles)
        planning.require_distinct(self.feature_names)

        self.filters, self.splitter = self._filters("filters"), self._splitter()

    @property
    def feature_names(self) -> list[str]:
        return [*self.schema.names, *(f"spline({term.name})" for term in self.splines)]

    @property
    def labels(self) -> frozenset[str]:
        """The columns whose numbers name things."""
        schema, options = self.schema, self.options
        numbers = {*schema.role_numbers, *(name for term in schema.terms for name in term.numbers)}
        named = *schema.roles, *as_names(options["categorical"]), *as_names(options["calendar"])
        return frozenset(named) - numbers

    @property
    def settings(self) -> Settings:
        options, splitter = self.options, self.splitter
        by_filter = splitter.holdout_filter
        return Settings(
            weight_kind=options["weight_kind"] if self.schema.sample_weight is not None else None,
            missing=options["missing"],
            n_folds=splitter.n_folds,
            overlapping_splits=splitter.patterns is not None,
            groups=splitter.groups,
            holdout=repr(by_filter.alternatives) if by_filter else options["holdout"],
            random_state=splitter.seed if splitter.is_random or splitter.groups else None,
            array_width=None if self.source.has_names else len(self.source.kinds),
            min_frequency=options["min_frequency"] or 0,
        )

    def kind_of(self, name: str) -> Kind:
        if name in self.vectors:
            return kind_of_dtype(self.vectors[name].dtype)
        return self.source.kinds[name]

    def passes(self, plan: Plan, labels: frozenset[str], is_reread: bool = False) -> Passes:
        return Passes(self.source, plan, self.vectors, labels, self.options["progress"], is_reread)

    def require_rereadable(self, why: str) -> None:
        if self.source.reads_once:
            raise ValueError(
                f"{why}, but this stream can be read only once. Save it as Parquet, or pass the "
                "dataset, relation or table that it came from."
            )

    def _targets(self) -> list[str]:
        y, kinds = self.options["y"], self.source.kinds
        if _are_names(y, kinds):
            return known_names(y, kinds, "y")
        is_position = isinstance(y, Integral) and name_of(y) in kinds
        return [self._column("y", name_of(y) if is_position else y)]

    def _roles(self, targets: list[str], absorb: list[str]) -> dict[str, str]:
        given = {role: self.options[role] for role in ROLES if self.options[role] is not None}
        if _are_names(given.get("by"), self.source.kinds):
            raise must_be("by", "one column's name; join several into one first", given["by"])
        roles = {role: self._column(role, each) for role, each in given.items()}
        if roles.get("by") in targets:
            both = f"Column {roles['by']!r} is both the target and "
            raise refusal(both, Option("by"), ". Group the rows by another column.")
        if absorb and "by" in roles:
            problem = Option("absorb"), " cannot be used with ", Option("by"), "."
            advice = " Name the effects in ", Option("categorical"), " instead."
            raise refusal(*problem, *advice)
        if absorb or "clusters" in roles:
            roles.setdefault("groups", absorb[0] if absorb else roles["clusters"])
        return roles

    def _column(self, role: str, given: Any) -> str:
        """The name of a column with a role. A vector gets its own, or that of its role."""
        if isinstance(given, str):
            find_names(given, list(self.source.kinds), role)
            return given
        if self.source.X is None:
            raise ValueError(
                f"When X is a path or a stream, {role} must be the name of one of its columns."
            )
        vector = as_vector(given, role)
        name = getattr(vector, "name", None) if hasattr(vector, "to_frame") else None
        name = name if isinstance(name, str) else role
        while name in self.source.kinds or name in self.vectors:
            name += f" ({role})"
        self.vectors[name] = vector
        return name

    def _filters(self, option: str) -> Filters | None:
        given, date_format = self.options[option], self.options["date_format"]
        filters = Filters.parse(given, option=option, date_format=date_format)
        find_names(filters.columns if filters else [], list(self.source.kinds), option)
        return filters

    def _splitter(self) -> Splitter:
        cv, holdout = self.options["cv"], self.options["holdout"]
        is_share = isinstance(holdout, Real)
        splitter = Splitter(
            self.schema.targets[0],
            self.options["random_state"],
            n_folds=int(cv) if isinstance(cv, Integral) else 0,
            holdout_share=float(holdout) if is_share else 0.0,
            holdout_filter=None if is_share else self._filters("holdout"),
        )
        if cv is not None and not isinstance(cv, Integral):
            splitter = self._with_given_folds(splitter)
        if splitter.is_random or holdout is not None:
            splitter = replace(splitter, groups=self.schema.groups)
        if splitter.is_by_position and not self.source.is_ordered:
            usable = (name for name, kind in self.source.kinds.items() if kind is not Kind.OTHER)
            splitter = replace(splitter, hashed=tuple(usable))
        return splitter

    def _with_given_folds(self, splitter: Splitter) -> Splitter:
        if self.source.n_rows is None:
            raise ValueError(
                "A splitter needs row positions, which files, Dask frames and arrays of unknown "
                "length do not have before they are read. Pass a number of folds, such as cv=5, "
                "and groups."
            )
        if not hasattr(cv := self.options["cv"], "split"):  # a generator would be used up
            self.options["cv"] = cv = list(cv)
        y, groups = map(self._values, (splitter.target.column, self.schema.groups))
        folds, n_folds, patterns = apply_splitter(cv, self.source.n_rows, y, groups)
        return replace(
            splitter, n_folds=n_folds, given=self._column("cv", folds), patterns=patterns
        )

    def _values(self, name: str | None) -> np.ndarray | None:
        """A column for a splitter to look at. A lazy target is not worth a read."""
        holder = self.vectors.get(name or "", self.source.X)
        if name is None or (name != self.schema.groups and is_lazy(holder)):
            return None
        return np.asarray(holder if name in self.vectors else self.source.column(name))


def checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that need no source to be judged, with a seed for `random_state`."""
    for name, wanted in CHECKS.items():
        require(name, options[name], wanted)
    if options["offset"] is not None and options["exposure"] is not None:
        raise refusal("Give ", Option("offset"), " or ", Option("exposure"), ", not both.")
    return {**options, "random_state": planning.seed_of(options["random_state"])}


def _are_names(given: Any, kinds: Mapping[str, Kind]) -> bool:
    is_list = isinstance(given, list | tuple) and bool(given)
    return is_list and all(isinstance(each, str) and each in kinds for each in given)
