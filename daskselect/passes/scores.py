"""Passes that score models on rows, for what a summary cannot tell."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from ..linalg.blas import one_blas_thread
from ..linalg.block import cuts
from ..linalg.lapack import Floats, Ints
from ..model.models import Models
from ..model.predictor import Outcome
from ..model.products import Part
from .checksums import require_same
from .chunk import Chunk
from .passes import Passes
from .reduction import Reduction
from .running.schedule import identity, run
from .running.tasks import Tasks, new_keys
from .running.version_check import VersionChecked
from .sample import Gather

PREDICTIONS_AT_ONCE = 2**22
# Bins for the distance of a linear predictor from a typical one: 256 to each power of two.
BIN_SHIFT, LEAST_DISTANCE, N_BINS = 44, 2.0**-24, 32 * 256

Metric = Callable[[Outcome, Floats, Floats, Floats | None], Floats]
"""From the target, a column of linear predictors per model, and the weights, to sums over rows."""


@dataclass(frozen=True, eq=False)
class MetricSums(Reduction[dict[Part, Floats], dict[Part, Floats]]):
    """Of each part's own models on its rows."""

    models: Mapping[Part, Models]
    outcome: Outcome
    metric: Metric

    @property
    def inputs(self) -> Collection[str]:
        return {name for each in self.models.values() for name in each.coding.inputs}

    def chunk(self, chunk: Chunk) -> dict[Part, Floats] | None:
        if (models := self.models.get(chunk.part)) is None:
            return None
        terms, pieces = chunk.encode(models.coding.terms)
        block, coef = chunk.block(pieces), models.coef_of(terms)
        y, known = self.outcome.observed(chunk), self.outcome.known(chunk)
        sums = []
        for start, stop in cuts(len(models), max(PREDICTIONS_AT_ONCE // chunk.n_rows, 32)):
            eta = block.times(coef[:, start:stop])
            eta += models.intercepts[start:stop] + known
            sums.append(self.metric(self.outcome, y, eta, chunk.weights))
        return {chunk.part: np.concatenate(sums)}


def bins_of(gaps: Floats) -> Ints:
    """The bin of each signed distance from a typical value, in rising order."""
    least = np.float64(LEAST_DISTANCE).view(np.int64)
    sizes = (np.abs(gaps) + LEAST_DISTANCE).view(np.int64) - least
    sizes = np.minimum(sizes >> BIN_SHIFT, N_BINS - 1)
    return np.where(gaps < 0, N_BINS - 1 - sizes, N_BINS + sizes)


def class_histograms(outcome: Outcome, y: Floats, eta: Floats, weights: Floats | None) -> Floats:
    """For each model, the weight of the other rows and of the events, in bins of rising risk."""
    bins = bins_of(eta - outcome.typical)
    sides = [side if weights is None else side * weights for side in (1 - y, y)]
    return np.array([[np.bincount(own, side, 2 * N_BINS) for side in sides] for own in bins.T])


def areas_under_curve(histograms: Floats) -> Floats:
    """The chance that an event ranks above another row. Those in one bin count half."""
    others, events = histograms[:, 0], histograms[:, 1]
    below = np.cumsum(others, axis=1) - others / 2
    with np.errstate(invalid="ignore"):
        return (events * below).sum(axis=1) / (events.sum(axis=1) * others.sum(axis=1))


def with_gathered(
    passes: Passes,
    jobs: Sequence[Callable[[list[Chunk]], Any]],
    finish: Callable[[list[Any], list[Chunk]], Any],
    columns: Collection[str],
    move: bool = True,
) -> Any:
    """Gather the rows in one task, run each job on them as a task of its own, and then `finish`.

    With `move`, rows that are in this process go to the active cluster for the jobs.
    """
    tasks = passes.merged(*passes.tasks(Gather(columns)))
    graph, (source,) = tasks.graph, tasks.keys
    if tasks.is_local and move:
        graph = {source: DataNode(source, VersionChecked(partial(identity, run(tasks)[0])))}
    keys, (last,) = new_keys("fit", len(jobs)), new_keys("choose", 1)
    on_rows = partial(_on_rows, passes.checksums)
    graph |= {
        k: Task(k, VersionChecked(partial(on_rows, job)), TaskRef(source))
        for k, job in zip(keys, jobs)
    }
    graph[last] = Task(
        last,
        VersionChecked(partial(_finish, on_rows, finish)),
        TaskRef(source),
        *map(TaskRef, keys),
    )
    whole = replace(Tasks(graph, [last]), is_local=tasks.is_local and not move)
    return run(whole, partitions=keys or [last], progress=passes.progress)[0]


def _on_rows(checksums: Mapping[Any, int], job: Callable[[list[Chunk]], Any], total: Any) -> Any:
    total = total() if callable(total) else total
    require_same(checksums, total.checksums)
    with one_blas_thread():
        return job(total.result)


def _finish(on_rows: Any, finish: Callable[..., Any], total: Any, *results: Any) -> Any:
    return on_rows(partial(finish, list(results)), total)
