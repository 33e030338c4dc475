"""What must be known before the pass: the format of text dates, and the knots of splines."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..io.tables.dates import are_in_utc, date_format_of
from ..io.tables.kinds import Kind
from ..io.tables.labels import distinct_values
from ..linalg.lapack import Floats
from ..messages import Option, refusal
from ..model.schema import Schema
from ..model.terms import Number, Spline, Term
from .chunk import Chunk
from .folds import Splitter
from .passes import Passes
from .plan import Plan
from .planning import as_names
from .reduction import Reduction
from .specification import Specification

KNOT_SAMPLE, DATE_SAMPLE = 100_000, 20_000  # distinct values


@dataclass(frozen=True, eq=False)
class _Distinct(Reduction[dict[str, Any], dict[str, Any]]):
    """Each column's distinct values with their counts; of many, those with the lowest hashes.

    That sample depends on neither the rows' order nor their partitions.
    """

    inputs: Collection[str] = ()
    are_numbers: bool = True
    repeats: str | None = None  # the column of frequency weights

    def chunk(self, chunk: Chunk) -> dict[str, Any]:
        found = {}
        for name in self.inputs if chunk.part.kind == "fold" else ():
            repeats = None
            if self.are_numbers and name in chunk.text:
                continue
            if self.are_numbers:
                values = chunk.floats(name) + 0.0  # and no -0.0
                repeats = chunk.floats(self.repeats)[np.isfinite(values)] if self.repeats else None
                values = values[np.isfinite(values)]
            else:
                values = distinct_values(chunk.table.column(name))[0].drop_null()
                values = np.asarray(values.cast(pa.string()) if len(values) else [], object)
            if repeats is None:  # which spares an indirect sort
                found[name] = self._sampled(*np.unique(values, return_counts=True))
            else:
                found[name] = self._totalled(values, repeats)
        return found

    def combine(self, first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
        total = first | second
        for name in first.keys() & second:
            total[name] = self._totalled(*map(np.concatenate, zip(first[name], second[name])))
        return total

    def _totalled(self, values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distinct, places = np.unique(values, return_inverse=True)
        return self._sampled(distinct, np.bincount(places, counts))

    def _sampled(self, values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size = KNOT_SAMPLE if self.are_numbers else DATE_SAMPLE
        if len(values) <= size:
            return values, counts
        kept = np.sort(np.argpartition(pd.util.hash_array(values), size)[:size])
        return values[kept], counts[kept]


class Previews:
    """Looks at the rows once for all the fits of a dataset, and only if its options ask."""

    def __init__(self, spec: Specification) -> None:
        self._spec = spec
        self._splines: dict[Term, list[Spline]] = {}  # by target, whose kind bears on a holdout

    @cached_property
    def plan(self) -> Plan:
        spec, kinds = self._spec, self._spec.source.kinds
        numbers = (term.column for term in spec.schema.terms if term.is_column and term.numbers)
        formats, samples = self._dates()
        zones = {name: spec.source.time_zone(name) for name in as_names(spec.options["calendar"])}
        zones |= {name: "UTC" for name in zones.keys() & samples if are_in_utc(samples[name])}
        return Plan(
            spec.schema,
            spec.splitter,
            spec.options["missing"],
            spec.options["weight_kind"],
            spec.filters,
            formats,
            {name: zone for name, zone in zones.items() if zone},
            untyped=frozenset(name for name in numbers if kinds[name] is Kind.UNKNOWN),
        )

    def with_splines(self, plan: Plan, labels: frozenset[str]) -> Plan:
        """Knots that are not given come from the rows that the plan trains on."""
        if not self._spec.splines:
            return plan
        if (target := plan.splitter.target) not in self._splines:
            knots = self._knots(plan, labels)
            curved = (term for term in self._spec.splines if term in knots)
            self._splines[target] = [Spline(term.column, term, knots[term]) for term in curved]
        terms = *plan.schema.terms, *self._splines[target]
        return replace(plan, schema=plan.schema.with_terms(terms))

    def _knots(self, plan: Plan, labels: frozenset[str]) -> dict[Number, tuple[float, ...]]:
        spec = self._spec
        knots = {term: size for term, size in spec.splines.items() if isinstance(size, tuple)}
        if sizes := {term: size for term, size in spec.splines.items() if isinstance(size, int)}:
            spec.require_rereadable("Finding knots reads the rows once more")
            plan = replace(plan, schema=plan.schema.with_terms([]), missing="drop")
            knots |= _find_knots(spec.passes(plan, labels), sizes)
        flat = [term.name for term in sizes if term not in knots]
        if flat and spec.options["splines"] != "all":
            problem = f": {flat[0]!r} has under 3 distinct values, so it has no curve."
            raise refusal(Option("splines"), problem)
        return knots

    def _dates(self) -> tuple[dict[str, str | None], dict[str, pa.Array]]:
        """Each column's format, and a sample of those that are text: from the first partition or,
        if that leaves day and month in doubt, from all."""
        spec, source = self._spec, self._spec.source
        names, given = as_names(spec.options["calendar"]), spec.options["date_format"]
        for filters in filter(None, (spec.filters, spec.splitter.holdout_filter)):
            ranged = (n for each in filters.alternatives for n, sign, _ in each if sign[0] in "<>")
            names += [n for n in ranged if source.kinds[n] is Kind.TIME and source.is_text]
        formats = dict.fromkeys(names, given)
        text = [name for name in formats if source.is_text or source.kinds[name] is not Kind.TIME]
        if not text or given or source.reads_once:
            return formats, {}
        every_row = Plan(Schema((), ()), Splitter(spec.schema.targets[0]))

        def sampled(peek: bool) -> tuple[dict[str, str | None], dict[str, pa.Array]]:
            passes = replace(spec.passes(every_row, spec.labels), vectors={})
            found = passes.reduce(_Distinct(text, False), peek=peek)
            samples = {name: pa.array(values, pa.string()) for name, (values, _) in found.items()}
            return formats | {n: date_format_of(each, n) for n, each in samples.items()}, samples

        with suppress(ValueError):
            return sampled(peek=True)
        return sampled(peek=False)


def _find_knots(passes: Passes, sizes: Mapping[Number, int]) -> dict[Number, tuple[float, ...]]:
    """Quantiles, from the least value to the greatest. A column of under 3 values gets none."""
    repeats = passes.plan.schema.sample_weight if passes.plan.weight_kind == "frequency" else None
    found = passes.reduce(_Distinct({term.column for term in sizes}, True, repeats))
    knots = {}
    for term, df in sizes.items():
        values, counts = found.get(term.column, np.empty((2, 0)))
        values, counts = (each[values > 0] if term.log else each for each in (values, counts))
        own = _quantiles(values, counts, df) if len(values) > 2 else values
        if len(own) < 3 < len(values) + 1:  # most rows have one value, so space the distinct ones
            own = _quantiles(values, np.ones(len(values)), min(df, len(values) - 1))
        if len(own) > 2:
            knots[term] = tuple(own.tolist())
    return knots


def _quantiles(values: Floats, counts: Floats, df: int) -> Floats:
    ends = np.cumsum(counts)
    ranks = np.linspace(0, ends[-1] - 1, df + 1)
    below, above = (values[ends.searchsorted(side(ranks), "right")] for side in (np.floor, np.ceil))
    return np.unique(below + (above - below) * (ranks % 1))
