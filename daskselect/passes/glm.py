"""The passes of a generalised linear model: a first that surveys the rows, then Newton steps."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ..io.tables.labels import distinct_values, label_of, labels_of
from ..linalg.kernel import require_finite
from ..linalg.lapack import Floats
from ..linalg.scatter import Scatter, merge_all
from ..messages import Message, Option, or_exclude, refusal, shown
from ..model.deviance import Measurement
from ..model.families import Family
from ..model.models import Models
from ..model.newton import CACHE_BYTES
from ..model.predictor import Outcome
from ..model.products import CrossProducts, Part
from ..model.schema import Schema
from ..model.terms import Number, Piece, Term
from . import sample as sampling
from .chunk import Chunk
from .dataset import Dataset
from .hashing import level_keys
from .likelihood import RESIDUAL, Deviances, NewtonStep, Saturated
from .passes import Passes
from .reduction import Reduction, Result
from .running.capacity import Capacity
from .sample import Gather, Sample
from .summarize import Summarize, summarize

SLOW_LEVELS = 2_000  # each pass then ends in seconds of algebra


class _Totals(NamedTuple):
    """What a chunk adds to the likelihood and the null deviance. It spares a pass for each."""

    part: Part
    saturated: float  # at a dispersion of 1
    weight: float
    mean: float
    deviance: float


@dataclass(frozen=True, eq=False, kw_only=True)
class _FirstPass(Summarize):
    """The least-squares summary, which gives the levels and the columns' scales; and a sample."""

    family: Family
    weights_are_counts: bool

    def outcome(self, chunk: Chunk, terms: Sequence[Term], pieces: list[list[Piece]]) -> Any:
        (target,), columns = chunk.encode(self.schema.targets)
        sums: dict[Any, Any] = {}
        strata: np.ndarray
        if target.is_categorical:
            values, _ = distinct_values(column := chunk.table.column(target.column))
            _require_two_labels(target, values.to_pylist()[:1000])
            keys, codes = level_keys(column)
            strata, sums["values"] = (
                keys[codes],
                list(zip(labels_of(values).to_pylist(), values.to_pylist())),
            )
        else:
            y = chunk.floats(target.column)
            strata, sums["outside"] = y > 0, int(self.family.is_outside(y).sum())
        for name in self.schema.role_numbers:
            require_finite(chunk.floats(name))
        if sums.get("outside") == 0:
            sums["totals"] = [self._totals(chunk)]
        return (target,), columns, chunk.weights, {"sample": Sample.of(chunk, strata), **sums}

    def _totals(self, chunk: Chunk) -> _Totals:
        schema, family = self.schema, self.family
        outcome = Outcome(schema.targets[0].column, False, family, schema.offset, schema.exposure)
        y, weights = (
            outcome.observed(chunk),
            np.ones(chunk.n_rows) if chunk.weights is None else chunk.weights,
        )
        saturated = Saturated(outcome, schema.trials, 1.0, self.weights_are_counts, [chunk.part])
        with np.errstate(all="ignore"):
            if not family.is_binomial:  # a rate has the deviance of its count, under other weights
                sizes = np.exp(np.ravel(outcome.known(chunk)))
                y, weights = y / sizes, weights * sizes ** (2 - family.power)
            return _Totals(chunk.part, saturated.on([chunk]), *family.about_mean(y, weights))


@dataclass(frozen=True, eq=False)
class GlmRows:
    """Some parts of a dataset, as Newton's method measures them."""

    products: CrossProducts  # of least squares, with the event as 1
    outcome: Outcome
    passes: Passes
    chunks: Sequence[Chunk]
    is_held: bool  # whether `chunks` are all the rows, or else a sample
    parts: Sequence[Part]  # in order, so that their sums have the same bits in every process
    totals: Sequence[_Totals]  # none for a target of two labels
    measurements: dict[frozenset[int], Any] = field(
        default_factory=dict
    )  # by fold; shared by copies

    @classmethod
    def read(cls, dataset: Dataset, family: Family) -> GlmRows:
        """Make the first pass."""
        options = dataset.options
        passes = dataset.open(True, has_labels=family.is_binomial and options["trials"] is None)
        schema = passes.plan.schema
        _require_suitable(dataset, schema, family)
        are_counts = dataset.settings.weight_kind == "frequency"
        survey = partial(_FirstPass, family=family, weights_are_counts=are_counts)
        products, sums = summarize(passes, dataset.settings, survey)
        schema, parts, (target,) = products.schema, products.parts, products.schema.targets
        _warn_of_many_levels(products)
        outcome = Outcome(target.column, False, family, schema.offset, schema.exposure)
        if target.is_categorical:
            outcome = _with_classes(outcome, dict(sums["values"]), options["event"])
            event = schema.places[-1][target.cells.index((outcome.event_label,))]
            numeric = replace(schema, targets=(Number(target.column),))
            products = products.in_columns(
                numeric, np.append(schema.columns_of(range(len(schema.terms)), []), event)
            )
        elif sums["outside"]:
            advice = "Filter those rows out, or choose another family"
            if schema.trials:
                advice = f"It is the share of events, so divide a count by {schema.trials!r}"
            raise ValueError(
                f"A {family.name} target must be {family.allowed}, but {sums['outside']:,} values "
                f"of {target.name!r} are not. {advice}."
            )
        elif family.is_binomial:
            outcome = replace(outcome, classes=(0, 1))
        mean = products.used_scatter.y_mean
        mean = np.clip(mean, 1e-12, 1 - 1e-12) if family.is_binomial else mean or 1e-12
        outcome = replace(outcome, typical=float(family.link.apply(mean)))
        sample, used = sums["sample"], sorted(products.parts_of("fold"))
        totals = sums.get("totals", [])
        n_rows = sum(parts[part].n_rows for part in (*used, *products.parts_of("holdout")))
        if n_rows > sampling.SAMPLE_ROWS:
            return cls(products, outcome, passes, sample.chunks(), False, used, totals)
        is_whole = sample.size == sample.n_rows <= sampling.SAMPLE_ROWS
        chunks = sample.chunks() if is_whole else passes.reduce(Gather(schema.inputs))
        return cls(products, outcome, passes, chunks, True, used, totals)

    def of(self, parts: Collection[Part]) -> GlmRows:
        return replace(self, parts=sorted(parts))

    @property
    def family(self) -> Family:
        assert self.outcome.family is not None
        return self.outcome.family

    @cached_property
    def sample(self) -> GlmRows | None:
        if self.is_held:
            return None
        is_drawn = any(chunk.part in self.parts for chunk in self.chunks)
        return replace(self, is_held=True) if is_drawn else self

    @cached_property
    def row_shares(self) -> Floats:
        return sampling.largest_row_shares(self.chunks, self.products)

    @cached_property
    def null_model(self) -> tuple[float, float] | None:
        """The intercept and the deviance of the model with no features, if they need no pass."""
        has_offset = self.outcome.offset or self.outcome.exposure
        if has_offset and (self.family.is_binomial or self.family.alpha):
            return None
        own = [each[2:] for each in self.totals if each.part in self.parts]
        if not self.totals:
            parts = [self.products.parts[part] for part in self.parts]
            own = [(p.weight * abs(1 - y - p.y_mean), y, 0.0) for p in parts for y in (0, 1)]
        weights, means, deviances = np.array(own).T
        with np.errstate(all="ignore"):
            _, mean, between = self.family.about_mean(means, weights)
            model = float(self.family.link.apply(mean)), between + float(deviances.sum())
        return model if np.isfinite(model).all() else None

    @cached_property
    def null_intercept(self) -> float:
        if self.null_model or not (self.outcome.offset or self.outcome.exposure):
            return self.null_model[0] if self.null_model else self.outcome.typical
        known = np.concatenate([self.outcome.known(chunk) for chunk in self.chunks])
        return self.outcome.typical - float(
            known.max() + np.log(np.mean(np.exp(known - known.max())))
        )

    def reduce(self, reduction: Reduction[Any, Result]) -> Result:
        return reduction.on(self.chunks) if self.is_held else self.passes.reduce(reduction)

    def step(self, point: Models, are_kept_apart: bool = False) -> NewtonStep:
        schema = replace(self.products.schema, targets=RESIDUAL)
        return NewtonStep(
            schema.with_terms(point.coding.terms),
            Capacity(1, self.products.n_samples + self.products.n_holdout, None),
            most_absorbed=1,
            point=point,
            target=self.outcome,
            parts=self.parts,
            wider=schema,
            are_kept_apart=are_kept_apart,
        )

    def newton(self, point: Models, terms: frozenset[int]) -> Measurement:
        """For a training set, the other folds are measured too, so that the next can borrow."""
        if self._is_null(point):
            return self._at_null(point)
        folds = frozenset(self.products.parts_of("fold"))
        if self.is_held or not {*self.parts} < folds or not self._has_room_for_measurement:
            return self._measurement(self.step(point))
        self.measurements[terms] = (
            point,
            *self.reduce(self.of(folds).step(point, are_kept_apart=True)),
        )
        return self._own_share(*self.measurements[terms])

    def observed(self, point: Models) -> Measurement:
        return self._measurement(replace(self.step(point), is_observed=True))

    def _measurement(self, step: NewtonStep) -> Measurement:
        parts, deviances = self.reduce(step)
        return Measurement(step.point, parts[Part()], sum(each for _, each in deviances))

    def borrow(self, terms: frozenset[int]) -> Measurement | None:
        is_known = terms in self.measurements and all(part.kind == "fold" for part in self.parts)
        return self._own_share(*self.measurements[terms]) if is_known else None

    def _is_null(self, point: Models) -> bool:
        if self.is_held or self.outcome.offset or self.outcome.exposure or point.coef.any():
            return False
        return self.null_model is not None and self.null_model[0] == point.intercepts[0]

    def _at_null(self, point: Models) -> Measurement:
        """Where all rows have one mean, a Newton step is least squares in other units."""
        assert self.null_model is not None
        intercept, deviance = self.null_model
        scatter, mean = self.products.scatter_of(self.parts), self.family.link.mean(intercept)
        (weight,), _ = self.family.working(np.zeros(1), point.intercepts, self.outcome.typical)
        unit = 1 / self.family.link.slope(intercept, mean)
        residuals = scatter.with_target(unit, np.zeros_like(scatter.x_mean), -mean * unit)
        return Measurement(point, residuals.reweighted(weight), deviance)

    @property
    def _has_room_for_measurement(self) -> bool:
        each = 8 * len(self.products.parts) * self.products.schema.width**2
        return (len(self.measurements) + 1) * each <= CACHE_BYTES

    def _own_share(self, point: Models, parts: dict[Part, Scatter], deviances: Any) -> Measurement:
        scatter = merge_all(scatter for part, scatter in parts.items() if part in self.parts)
        return Measurement(
            point, scatter, sum(each for part, each in deviances if part in self.parts)
        )

    def deviances(self, models: Models) -> Floats:
        return self.reduce(Deviances(models.in_columns(), self.outcome, self.parts))

    def saturated(self, scale: float) -> float:
        total = sum(each.saturated for each in self.totals if each.part in self.parts)
        if scale == 1:
            return total
        if self.products.settings.weight_kind == "precision":
            return self.reduce(Saturated(self.outcome, None, scale, False, self.parts))
        # With one precision for all, the scale changes every row's likelihood alike.
        at_scale, at_1 = (
            self.family.saturated(np.ones(1), 1.0, 1.0, each)[0] for each in (scale, 1)
        )
        return total + (at_scale - at_1) * sum(self.products.parts[p].weight for p in self.parts)


def _require_suitable(dataset: Dataset, schema: Schema, family: Family) -> None:
    options, named = dataset.options, Option("family", family.name)
    if schema.absorb:
        advice = ". Name the column in ", Option("categorical"), " instead."
        raise refusal(Option("absorb"), " is for least squares, not for ", named, *advice)
    if schema.by or len(schema.targets) > 1:
        several = "Several targets, and ", Option("by"), ", are for least squares. "
        raise refusal(*several, "With ", named, ", fit each model apart.")
    if dataset.has_log_target:
        raise refusal(named, " has its own link, so take the target out of ", Option("log"), ".")
    if schema.trials and not family.is_binomial:
        raise refusal(Option("trials"), " is for ", Option("family", "binomial"), ".")
    if options["event"] is not None and (schema.trials or not family.is_binomial):
        raise refusal(Option("event"), " is for a binomial target of two labels.")
    if schema.trials and dataset.settings.weight_kind == "frequency":
        how = " by the frequency weights, in place of giving both."
        raise refusal("Multiply ", Option("trials"), how)


def _warn_of_many_levels(products: CrossProducts) -> None:
    widest = max(products.schema.terms, key=lambda term: len(term.cells), default=None)
    if widest and len(widest.cells) > SLOW_LEVELS and not products.settings.min_frequency:
        problem = f"{widest.name!r} has {len(widest.cells):,} levels, so this may take minutes. "
        pool = "Pool its thin levels with ", Option("min_frequency", 100)
        warnings.warn(Message(problem, *pool, or_exclude(widest.column)), stacklevel=2)


def _require_two_labels(target: Term, values: Sequence[Any]) -> None:
    if any(isinstance(value, float) and value % 1 for value in values) and len(target.cells) > 2:
        raise refusal(
            f"Unknown label type: {target.name!r} is continuous, and a binomial target has two "
            "labels. If it is a share, say of how many with ",
            Option("trials", ...),
            ".",
        )
    if len(target.cells) > 2:
        listed = ", ".join(shown(str(cell[0])) for cell in target.cells[:5])
        raise ValueError(
            f"Only binary classification is supported, but {target.name!r} has "
            f"{len(target.cells):,} or more labels, such as {listed}. Group them into two, or "
            "filter the others out."
        )


def _with_classes(outcome: Outcome, values: dict[str, Any], event: Any) -> Outcome:
    """`values` gives each label as the data has it."""
    _require_two_labels(Term(outcome.column, cells=tuple((each,) for each in values)), [])
    if len(values) < 2:
        raise ValueError(
            f"The target {outcome.column!r} has only one class, {next(iter(values))!r}, so no "
            "feature can explain it. Check the target and any filters."
        )
    is_alike = len(set(map(type, values.values()))) == 1
    labels = sorted(values, key=values.__getitem__ if is_alike else str)
    label = labels[1] if event is None else label_of(event)
    if label not in labels:
        raise refusal(Option("event"), f" must be one of the labels {labels}; got {event!r}.")
    classes = tuple(values[each] for each in labels)
    return replace(outcome, classes=classes, event=labels.index(label), event_label=label)
