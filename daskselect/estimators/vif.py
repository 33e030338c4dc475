"""Elimination of collinear features."""

from __future__ import annotations

from dataclasses import field

import pandas as pd

from ..parameters import number
from ..report import reasons
from ..search.moves import terms_after
from ..search.shrinking import Shrinking
from ..search.vif import deflate
from .docstrings import estimator
from .problem import Problem, Selection
from .selector import Selector


@estimator
class VIFElimination(Selector):
    """Drop the feature that the others best predict, until none is too collinear.

    Parameters
    ----------
    threshold : float
        The largest factor allowed. A categorical's is its generalised one to the power 1 / df.

    Attributes
    ----------
    vif_ : pandas.Series
        The variance inflation factors of the features that stay.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> "s1" in VIFElimination().fit(X, y).selected_
    False
    """

    _title = "Elimination by variance inflation"

    threshold: float = field(
        default=10.0, kw_only=False, metadata=number("above 1", lambda v: v > 1)
    )

    def _explanation(self) -> reasons.Explanation:
        return reasons.inflation(self.threshold, self.vif_.to_dict())

    def _search(self, problem: Problem) -> Selection:
        objective = problem.objective
        steps = list(deflate(objective, problem.keep, self.threshold))
        terms = terms_after(range(objective.n_terms), steps)
        inflation = pd.Series(Shrinking(objective, terms).inflation(), index=objective.coding.names)
        return Selection(terms, steps, {"vif_": inflation.iloc[terms]})
