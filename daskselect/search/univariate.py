"""Judge each term by itself."""

from __future__ import annotations

import numpy as np

from ..linalg.kernel import EPSILON
from ..linalg.lapack import Ints, column_norms
from ..model.marginals import SimpleTests
from ..model.objective import Objective
from ..model.significance import log_p_value


def tests_of(objective: Objective) -> SimpleTests:
    """The regression of the target on each term alone."""
    objective = objective.confirm(objective.own_intercept).about_constant
    coding, columns, target = objective.coding, objective.X, objective.y
    norms = column_norms(columns)
    is_real = norms > objective.x_noise
    shares = (target @ columns / np.where(is_real, norms, np.inf)) ** 2
    explained = np.bincount(coding.term_of, shares, objective.n_terms).astype(float)
    df = np.bincount(coding.term_of[is_real], minlength=objective.n_terms)
    for term in np.flatnonzero(coding.widths > 1):
        basis = objective.basis(coding.columns[term])
        explained[term], df[term] = basis.target @ basis.target, len(basis.columns)
    left = np.maximum(target @ target - explained, EPSILON * (target @ target))
    test = objective.test(explained, df, left, np.where(objective.df_resid(df) > 0, df, np.nan))
    return SimpleTests(np.minimum(explained / (target @ target), 1.0), test)


def by_significance(tests: SimpleTests) -> Ints:
    """The terms from most significant to least; those that cannot be tested come last."""
    with np.errstate(invalid="ignore"):
        logs = np.where(tests.test.df > 0, log_p_value(*tests.test), np.nan)
    return np.lexsort((-np.nan_to_num(tests.test.f), np.nan_to_num(logs, nan=1.0)))


def count_discoveries(tests: SimpleTests, rate: float) -> int:
    """How many terms Benjamini and Hochberg's procedure accepts at this false discovery rate."""
    p_values = np.sort(np.nan_to_num(tests.p_values, nan=1.0))
    passes = np.flatnonzero(p_values <= rate * np.arange(1, len(p_values) + 1) / len(p_values))
    return int(passes.max(initial=-1)) + 1
