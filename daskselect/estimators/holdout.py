"""Test a final model on the rows that were set aside."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..linalg.scatter import Scatter
from ..model.coding import Coding
from ..model.fit import Fit
from ..model.objective import Objective
from ..model.products import CrossProducts, Part
from ..model.robust import jackknife
from ..passes.scores import MetricSums, areas_under_curve, class_histograms
from ..report.results import Results
from .inference import final_results, robust_covariance
from .problem import Problem


def holdout_results(problem: Problem, terms: Sequence[int], cov_type: str) -> Results:
    """The same terms refitted on the holdout, with errors that are clustered by any groups, or
    else of the model's own kind."""
    products, glm, groups = problem.products, problem.glm, problem.products.settings.groups
    results, parts = final_results(problem, terms, "holdout"), products.parts_of("holdout")
    fit, schema, blocks = results.fit, products.schema, []
    # Rows can be left out by block only if every absorbed level and cluster lies within one.
    if Part("holdout") not in parts and {*schema.absorb, schema.clusters or groups} == {groups}:
        stored: Collection[Scatter] = [products.scatter_of([part]) for part in parts]
        if glm:
            stored = glm.reduce(glm.of(parts).step(fit.models, are_kept_apart=True))[0].values()
        coding = _own_columns(fit)
        blocks = [Objective.of(coding, scatter, False).scatter for scatter in stored]
    elif splits_clusters(products):
        pass  # the search saw rows of the same clusters, so no test here is valid
    elif cov_type == "cluster" or (cov_type != "nonrobust" and not groups):
        covariance = robust_covariance(problem, cov_type, fit, None, "holdout")
        return replace(results, covariance=covariance)
    elif not groups:
        return results
    return replace(results, covariance=jackknife(fit, blocks, is_residual=glm is not None))


def splits_clusters(products: CrossProducts) -> bool:
    """Whether a random holdout follows an absorbed effect, and so may cut across the clusters."""
    schema, settings = products.schema, products.settings
    is_other = schema.clusters not in (None, settings.groups)
    return is_other and settings.groups in schema.absorb and not isinstance(settings.holdout, str)


def _own_columns(fit: Fit) -> Coding:
    """The fit's own columns, in a coding that still lists every term."""
    own = dict(zip(fit.models.coding.names, fit.models.coding.keys))
    return replace(fit.coding, keys=tuple(own.get(name, ()) for name in fit.coding.names))


def holdout_scores(problem: Problem, fit: Fit, refit: Results | None) -> dict[str, Any]:
    """Of the model that the other rows gave."""
    products, parts = problem.products, problem.products.parts_of("holdout")
    if (glm := problem.glm) is None:
        scatter = products.scatter_of(parts)
        (error,) = fit.models.squared_errors(products.terms, scatter, bool(products.schema.absorb))
        return {"holdout_r2_": float(1 - error / scatter.weight / (scatter.y_variance or np.nan))}
    (deviance,) = glm.of(parts).deviances(fit.models)
    scores = {"holdout_r2_": float(1 - deviance / refit.fit.null_loss) if refit else np.nan}
    if glm.outcome.classes:
        sums = glm.reduce(
            MetricSums(dict.fromkeys(parts, fit.models), glm.outcome, class_histograms)
        )
        scores["holdout_auc_"] = float(areas_under_curve(np.sum(list(sums.values()), axis=0))[0])
    return scores
