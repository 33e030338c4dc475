"""Cross-validation from the folds' summaries. The search is redone in each training set."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..linalg.lapack import Floats
from ..linalg.scatter import Scatter
from ..messages import message_of, refusal
from ..model.models import Models
from ..model.objective import Objective
from ..model.products import CrossProducts, Part
from ..model.schema import Schema
from .moves import Map, Step, first_least, terms_after
from .nested import Nested, order_of

SUMMARY_SCORES = ("r2", "neg_mean_squared_error", "neg_root_mean_squared_error")
MODELS_PER_TASK = 512


def in_fold(
    search: Callable[[Objective], Any], training: Callable[[Part], Objective], test: Part
) -> Any:
    """The result of a search in the training set of one fold."""
    try:
        return search(training(test))
    except ValueError as error:
        where = "In a training set of the cross-validation: "
        raise refusal(where, message_of(error)) from error


def summary_scores(
    models: Sequence[Models], products: CrossProducts, scoring: str, map: Map
) -> Floats:
    """Score each fold's models on its test rows. With absorbed effects, these are centred anew."""
    tests = [products.scatter_of([part]) for part in products.test_parts]
    blocks = [
        (fold, each.pick(slice(start, start + MODELS_PER_TASK)))
        for fold, each in enumerate(models)
        for start in range(0, len(each), MODELS_PER_TASK)
    ]
    errors = np.concatenate(list(map(partial(_block_errors, products.schema, tests), blocks)))
    mean_squares = errors.reshape(len(tests), -1) / [[test.weight] for test in tests]
    if scoring != "r2":
        return -(mean_squares if scoring == "neg_mean_squared_error" else np.sqrt(mean_squares))
    # A test set with one value of the target has no R² of its own, so it borrows the variance.
    variances = [test.y_variance or products.used_scatter.y_variance for test in tests]
    return 1 - mean_squares / np.array(variances)[:, None]


def _block_errors(schema: Schema, tests: list[Scatter], block: tuple[int, Models]) -> Floats:
    return block[1].squared_errors(schema.terms, tests[block[0]], centred=bool(schema.absorb))


def models_by_size(
    search: Callable[[Objective, Sequence[int]], Iterable[Step]],
    keep: Sequence[int],
    sizes: Sequence[int],
    objective: Objective,
) -> Models:
    """The last model of each size on a search's path, or of the nearest size that it reached."""
    steps = list(search(objective, keep))
    if not {"add", "drop"} <= {step.action for step in steps}:
        reached = np.clip(sizes, min(s.n_terms for s in steps), None)
        return Nested(objective, order_of(steps, objective, keep)).models(reached)
    start = range(objective.n_terms) if steps[0].n_terms == objective.n_terms else keep
    ends, fits = [len(cut_at(steps, size)) for size in sizes], {}
    for end in set(ends):
        terms = terms_after(start, steps[:end])
        fits[end] = objective.confirm(terms, terms, exact=False).solve(terms)
    return Models.joined([fits[end] for end in ends])


def cut_at(steps: Sequence[Step], size: int) -> list[Step]:
    """The path up to its last model of this size, or of the nearest size."""
    distances = [abs(step.n_terms - size) for step in steps]
    return list(steps[: len(steps) - int(np.argmin(distances[::-1]))])


def best_candidate(scores: Floats, one_se: bool = False) -> int:
    """The first candidate with the best mean score, or within one standard error of it."""
    means = scores.mean(axis=0)
    best = first_least(-means)
    if not one_se or len(scores) < 2:
        return best
    error = scores[:, best].std(ddof=1) / np.sqrt(len(scores))
    return int(np.argmax(means >= means[best] - error))
