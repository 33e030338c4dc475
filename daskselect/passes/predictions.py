"""A fitted model's predictions for a table of new rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import reduce
from operator import add, or_

import numpy as np

from ..io.sizes import MAX_TASK_BYTES
from ..io.tables.table import Table
from ..linalg.block import Block, cuts
from ..linalg.columns import DenseColumns
from ..linalg.kernel import factorize, require_finite
from ..linalg.lapack import Floats
from ..messages import Option, describe_counts, listed, refusal, shown
from ..model.predictor import Predictor
from .by import rows_by_group
from .chunk import Chunk
from .hashing import level_keys
from .likelihood import total_deviances
from .plan import with_dates, without_codes
from .reduction import Reduction

NAMED_GROUPS = 6
UNSEEN = "Rows have a level, or a hole, that the model was not fitted on: {}."


@dataclass
class Irregular:
    """Counts of the rows that could not be predicted as usual."""

    unseen: Counter[str] = field(default_factory=Counter)  # a new level or hole, by feature
    unusable: Counter[str] = field(default_factory=Counter)  # a number that gives NaN, by column
    unmodelled: Counter[str] = field(default_factory=Counter)  # by group

    def __add__(self, other: Irregular) -> Irregular:
        return Irregular(*map(add, vars(self).values(), vars(other).values()))

    def __or__(self, other: Irregular) -> Irregular:
        """Of the same rows under two models."""
        return Irregular(*map(or_, vars(self).values(), vars(other).values()))


def predict_table(
    predictor: Predictor, unseen: str, table: Table, counts_unusable: bool = False
) -> tuple[Floats, Irregular]:
    """A column of means for each target, from the model of each row's group."""
    formats = {k: v for k, v in predictor.date_formats.items() if k in predictor.inputs}
    table = without_codes(table, predictor.columns, predictor.conventions)
    table = with_dates(table, formats, predictor.conventions.time_zones)
    means, total = np.empty((table.n_rows, len(predictor.targets))), Irregular()
    for group, places in rows_by_group(table, predictor.by):
        own, found = table.take(places), []
        for column, target in enumerate(predictor.targets):
            if member := predictor.member(target, group):
                means[places, column], irregular = _means(member, own, counts_unusable)
            else:
                means[places, column] = np.nan
                irregular = Irregular(unmodelled=Counter({group or target: own.n_rows}))
            found.append(irregular)
        total += reduce(or_, found)
    require_seen(total.unseen, unseen)
    return means, total


def _means(predictor: Predictor, table: Table, counts_unusable: bool) -> tuple[Floats, Irregular]:
    holes = frozenset(predictor.inputs if predictor.fills_holes else ())
    step = max(1, MAX_TASK_BYTES // (8 * (1 + len(predictor.models.coef))))
    chunks = (Chunk(table.take(slice(*cut)), holes=holes) for cut in cuts(table.n_rows, step))
    with np.errstate(invalid="ignore"):
        etas, counts = zip(*(linear_predictor(predictor, chunk) for chunk in chunks))
    eta = np.concatenate(etas) if etas[1:] else etas[0]
    irregular = Irregular(sum(counts, Counter()))
    if counts_unusable and len(blanks := np.flatnonzero(np.isnan(eta))):
        irregular.unusable += Counter(_unusable(predictor, Chunk(table.take(blanks), holes=holes)))
    return predictor.outcome.mean(eta), irregular


def _unusable(predictor: Predictor, chunk: Chunk) -> dict[str, int]:
    outcome = predictor.outcome
    values = {outcome.offset or outcome.exposure: outcome.known(chunk)}
    for part in (part for term in predictor.models.coding.terms for part in term.parts):
        if part.numbers and not part.parents:
            values[part.column] = part.entries(chunk)[2]
    return {k: int(np.sum(~np.isfinite(v))) for k, v in values.items() if k and v is not None}


def require_seen(counts: Mapping[str, int], unseen: str) -> None:
    if counts and unseen == "raise":
        advice = " Filter those rows out, fit again with them, or use ", Option("unseen", "mean")
        raise refusal(UNSEEN.format(describe_counts(counts)), *advice, ".")


def about_unseen(counts: Mapping[str, int]) -> str:
    found = UNSEEN.format(describe_counts(counts))
    return f"{found} Each is predicted with its feature's mean effect, or as <rare> if it has that."


def about_unmodelled(counts: Mapping[str, int]) -> str:
    return f"There is no model for {listed(list(map(shown, counts)), NAMED_GROUPS)}"


def linear_predictor(predictor: Predictor, chunk: Chunk) -> tuple[Floats, Counter[str]]:
    """With the count, by feature, of the predicted rows that have a level or a hole new to it."""
    coding, eta = predictor.models.coding, predictor.apply(chunk)
    is_new = {}
    for term, contrasts in zip(coding.terms, coding.contrasts):
        for part, contrast in zip(term.parts, contrasts):
            if not part.parents and (part.is_categorical or part.column in chunk.holes):
                levels, codes, _ = part.entries(chunk)
                if codes is not None and not all(level in contrast.rows for level in levels):
                    is_new[part.name] = np.array([x not in contrast.rows for x in levels])[codes]
    for name, (known, effects) in predictor.effects.items():
        keys, codes = level_keys(chunk.table.column(name))
        places = np.minimum(known.searchsorted(keys), len(known) - 1)
        is_new[name] = (known[places] != keys)[codes]
        eta += np.where(known[places] == keys, effects[places], 0.0)[codes]
    counts = Counter({name: int(np.sum(rows & ~np.isnan(eta))) for name, rows in is_new.items()})
    return eta, +counts


@dataclass(frozen=True, eq=False)
class GoodnessOfFit(Reduction[tuple, tuple[float, Counter[str]]]):
    """R², or accuracy for a yes/no target, or the share of a family's deviance explained."""

    predictor: Predictor
    null: float | None = None  # the null deviance, where an offset keeps one pass from giving it

    @property
    def inputs(self) -> Collection[str]:
        return self.predictor.inputs

    def chunk(self, chunk: Chunk) -> tuple | None:
        if chunk.part.kind != "fold":
            return None
        outcome, weights = self.predictor.outcome, chunk.weights
        with np.errstate(invalid="ignore"):
            eta, new = linear_predictor(self.predictor, chunk)
        require_finite(eta)
        y, mean = outcome.observed(chunk), outcome.mean(eta)
        sums = np.zeros(2)
        if outcome.classes:
            is_event = outcome.probabilities(mean).argmax(axis=1) == outcome.event
            hits = np.where(is_event, y, 1 - y)
            sums[0] = hits.sum() if weights is None else weights @ hits
        elif outcome.family:
            sums = total_deviances(
                outcome, y, np.c_[eta, np.full(len(y), outcome.typical)], weights
            )
        unknown = y if outcome.family or outcome.log else y - np.ravel(outcome.known(chunk))
        errors = Block(
            chunk.n_rows, [DenseColumns(np.c_[y - mean, unknown])], None, np.arange(2), weights
        )
        return factorize(errors), sums, new

    def finalize(self, total: tuple) -> tuple[float, Counter[str]]:
        (errors, sums, new), outcome = total, self.predictor.outcome
        errors = errors.rounded()
        if outcome.classes:
            return float(sums[0] / errors.weight), new
        error, null = np.sum(errors.centred**2, axis=0)
        error += errors.weight * errors.mean[0] ** 2
        if outcome.family:
            # The deviance about any point is that about the mean, plus the mean's about that point.
            about = outcome.family.deviances(errors.mean[1:], np.array([outcome.typical]))[0]
            error, null = (
                sums[0],
                sums[1] - errors.weight * about if self.null is None else self.null,
            )
        return float(1 - error / null) if null > 0 else float(not error), new
