"""How often a selector makes the same choice on other rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from ..linalg.blas import blas_for
from ..model.products import CrossProducts, Part
from ..parameters import COUNT, require
from ..passes.planning import seed_of
from ..passes.running.schedule import map_for
from .selector import Selector

MIN_FOLDS = 10  # fewer give too few different halves


def stability(
    selector: Selector, products: CrossProducts, n_resamples: int = 100, random_state: Any = 0
) -> pd.Series:
    """Rerun a selector on random halves of a summary's folds. It reads no row.

    Parameters
    ----------
    selector : selector
        For least squares. It is not changed.
    products : CrossProducts
        With 10 folds or more.
    n_resamples : int
        The number of halves.
    random_state : int or None
        Seeds the halves.

    Returns
    -------
    pandas.Series
        The share of the runs that selected each feature, highest first.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from daskselect import BackwardElimination, scan
    >>> products = scan(*load_diabetes(return_X_y=True, as_frame=True), cv=10)
    >>> float(stability(BackwardElimination(), products, n_resamples=20)["bmi"])
    1.0
    """
    if isinstance(selector, Selector) and (selector._family or selector._cov_type != "nonrobust"):
        raise ValueError(
            "stability reads no row, so it serves only least squares with plain errors. With a "
            "family or cov_type, fit the selector to subsets of the rows and compare selected_."
        )
    if not isinstance(selector, Selector) or not isinstance(products, CrossProducts):
        raise TypeError("stability takes a selector, then a summary from scan(..., cv=10).")
    require("n_resamples", n_resamples, COUNT)
    folds = [] if products.settings.overlapping_splits else products.test_parts
    if len(folds) < MIN_FOLDS:
        raise ValueError(
            f"stability needs {MIN_FOLDS} or more disjoint folds, and this summary has "
            f"{len(folds)}. Scan again with cv={MIN_FOLDS}."
        )
    selector = clone(selector)
    selector._start_fit()
    selector._check_names(selector._open(products, None).feature_names)
    products = selector._problem(products).products
    random = np.random.default_rng(seed_of(random_state))
    draws = (random.permutation(len(folds))[: len(folds) // 2] for _ in range(n_resamples))
    halves = [[folds[number] for number in draw] for draw in draws]
    map = map_for(4 * products.width**3)
    counts = np.zeros(len(products.terms))
    with blas_for(products.width):
        for terms in map(partial(_select_on, selector, products), halves):
            counts[list(terms)] += 1
    index = pd.Index(products.feature_names, name="feature")
    shares = pd.Series(counts / n_resamples, index=index, name="frequency")
    return shares.sort_values(ascending=False, kind="stable")


def _select_on(selector: Selector, products: CrossProducts, half: list[Part]) -> Sequence[int]:
    parts = {part: products.parts[part] for part in half}
    settings = replace(products.settings, n_folds=len(half))
    problem = selector._problem(replace(products, parts=parts, settings=settings))
    return selector._search(selector._with_keep(problem)).terms
