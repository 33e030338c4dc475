"""The final model of some terms: its fit, its errors and its predictor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..io.tables.labels import text_of
from ..linalg.absorbed import effects_of
from ..linalg.lapack import Floats, column_norms
from ..linalg.scatter import Keys, Scatter
from ..messages import Option, refusal
from ..model.coding import Coding
from ..model.conventions import Conventions
from ..model.deviance import Deviance
from ..model.fit import Fit
from ..model.objective import Objective
from ..model.predictor import Predictor
from ..model.products import CrossProducts
from ..model.robust import Covariance, score_recipe
from ..model.terms.categories import is_number
from ..passes.robust import SandwichScores, covariance_of
from ..passes.running.capacity import Capacity
from ..passes.summarize import Summarize
from ..report.results import GLMResults, OLSResults, Results
from .problem import Problem

UNBOUNDED = 1e3  # on the linear predictor's scale; a larger standard error means separation


def final_results(
    problem: Problem, terms: Sequence[int], kind: str = "fold", objective: Objective | None = None
) -> Results:
    """Of the used rows, or of the holdout. `objective` is theirs, if it is at hand."""
    products, parts = problem.products, problem.products.parts_of(kind)
    scatter = products.used_scatter if kind == "fold" else products.scatter_of(parts)
    target = products.schema.targets[0].column_name(("",))
    is_weighted = products.settings.weight_kind is not None
    if problem.glm is None:
        is_frequency = products.settings.weight_kind == "frequency"
        fit, _ = _fit_by_name(
            problem,
            scatter,
            terms,
            objective,
            lambda coding: Objective.of(coding, scatter, is_frequency),
        )
        return OLSResults(fit, target, is_weighted, has_effects=bool(products.schema.absorb))
    confirmed = (objective or problem.objective_of(parts, scatter)).confirm(terms, terms)
    fit, named = _fit_by_name(problem, scatter, terms, confirmed, confirmed.recoded)
    assert isinstance(named, Deviance)
    family, is_separated = problem.glm.family, _separated_params(named, fit)
    saturated = named.newton.saturated
    if family.has_dispersion:
        saturated = named.newton.data.saturated(fit.scale) if family.name == "gamma" else np.nan
    return GLMResults(
        fit,
        target,
        is_weighted,
        family=family,
        saturated=saturated,
        is_separated=is_separated,
        event=problem.glm.outcome.event_label,
    )


def _fit_by_name(
    problem: Problem,
    scatter: Scatter,
    terms: Sequence[int],
    objective: Objective | None,
    recoded: Callable[[Coding], Objective],
) -> tuple[Fit, Objective]:
    """With each category's first level as its base, and 0 in a number's holes.

    Where some coefficient cannot be estimated, that choice would change predictions. The features
    concerned then stay as the search had them: about their commonest level, or their mean.
    """
    products, chosen = problem.products, set(terms)
    own = (products.terms[number] for number in terms)
    by_name = {term.name for term in own if len(term.cells) > 1 and not term.parents}
    if objective is not None and not by_name:
        return Fit.of(objective, terms), objective
    while True:
        coding = products.coding(problem.intercept, scatter, by_name=by_name)
        keys = tuple(keys if term in chosen else () for term, keys in enumerate(coding.keys))
        fit = Fit.of(objective := recoded(coding := replace(coding, keys=keys)), terms)
        doubtful = {*coding.term_of[fit.aliased].tolist(), *filter(coding.has_empty_cells, terms)}
        if isinstance(objective, Deviance) and objective.separated[-1]:  # a base has no events
            doubtful.update(coding.term_of[objective.separated[:-1]].tolist())
        names = {name for n in doubtful for name in (coding.names[n], *coding.terms[n].parents)}
        if by_name.isdisjoint(names):
            return fit, objective
        by_name -= names


def _separated_params(objective: Deviance, fit: Fit) -> np.ndarray:
    """Those that Newton's step still moves, and those that rest only on rows at the bound."""
    flags = objective.separated.copy()
    if objective.is_separated:
        design = objective.design.recoded(objective.coding)
        sizes = design.scatter.x_spreads / np.sqrt(design.scatter.weight)
        sizes = np.where(design.is_constant, abs(design.scatter.x_mean), sizes)[fit.columns]
        errors = column_norms(fit.covariance_root[fit.coding.intercept :].T)
        flags[fit.columns] |= errors * sizes > UNBOUNDED
    return flags[np.append([-1] * fit.coding.intercept, fit.columns).astype(np.intp)]


def absorbed_effects(
    problem: Problem, fit: Fit, weights: Floats, kind: str = "fold"
) -> list[tuple[Keys, Floats]]:
    """Each level's effect on sums of the fit's columns and the target."""
    products = problem.products
    if not products.schema.absorb:
        return []
    scatter = products.merged(products.parts_of(kind))
    stored = np.vstack([fit.models.coding.cell_map(products.terms).coef(weights[:-1]), weights[-1]])
    return [(means.keys, each) for means, each in zip(scatter.means, effects_of(scatter, stored))]


def predictor_of(
    problem: Problem, fit: Fit, terms: Sequence[int], features: Sequence[str]
) -> Predictor:
    """Of the final fit of these terms. `features` are the columns that it was offered."""
    products, outcome, passes = problem.products, problem.outcome, problem.passes
    used = {name for term in terms for name in products.terms[term].inputs}
    effects = absorbed_effects(problem, fit, np.append(-fit.coef, 1.0)[:, None])
    dates = {t.column: None for t in products.terms if t.is_date}
    return Predictor(
        fit.models,
        outcome,
        [fit.coding.names[term] for term in terms],
        features,
        [name for name in features if name in used],
        products.settings.array_width,
        products.settings.missing == "indicator",
        {name: products.findings.date_formats.get(name) for name in dates},
        {name: (keys, each[:, 0]) for name, (keys, each) in zip(products.schema.absorb, effects)},
        not (passes and (outcome.offset or outcome.exposure) in passes.vectors),
        _conventions(products),
    )


def _conventions(products: CrossProducts) -> Conventions:
    """Text or a categorical dtype whose labels are all plain numbers stands for those numbers."""
    found = products.findings.conventions
    numeric = {
        term.column: False
        for term in products.terms
        if term.is_label_column and not found.from_text and found.is_text.get(term.column)
        if all(x is None or (is_number(x) and text_of(float(x)) == x) for (x,) in term.cells)
    }
    return replace(found, is_text={**found.is_text, **numeric})


def robust_covariance(
    problem: Problem, cov_type: str, fit: Fit, smaller: Fit | None = None, kind: str = "fold"
) -> Covariance:
    """From one more pass. The residuals may be those of a `smaller` fit, of its first columns."""
    products, glm, smaller = problem.products, problem.glm, smaller or fit
    if products.schema.absorb and cov_type in ("HC2", "HC3"):
        lacks = " needs each row's leverage, which ", Option("absorb"), " does not give. "
        raise refusal(Option("cov_type", cov_type), *lacks, "Use 'HC1' or 'cluster'.")
    recipe = score_recipe(fit, glm is not None, smaller)
    plain = Summarize(products.schema.with_terms(()), Capacity(1, None, None))
    parts = products.parts_of(kind)
    scores = SandwichScores(
        glm.of(parts).step(smaller.models) if glm else plain,
        fit.models.coding,
        fit.centre,
        recipe,
        parts,
        cov_type,
        len(smaller.params),
        products.settings.weight_kind == "frequency",
        absorbed_effects(problem, fit, recipe[1:], kind),
    )
    covariance = covariance_of(problem.reduce(scores), cov_type, smaller)
    if kind == "fold" and covariance.n_clusters == 1:
        few = "Cluster-robust errors need at least 2 clusters. Use "
        raise refusal(few, Option("cov_type", "HC3"), ".")
    return covariance
