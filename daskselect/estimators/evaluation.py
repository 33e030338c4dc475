"""Measure a fitted estimator on other rows, or on their summary."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..messages import find_names, must_be
from ..model.predictor import Predictor
from ..model.products import CrossProducts
from ..passes.dataset import Dataset
from ..passes.diagnostics import BinErrors, Errors
from ..passes.glm import GlmRows
from ..passes.matching import names_in, open_rows, with_offset
from ..passes.passes import Passes
from ..passes.predictions import GoodnessOfFit
from ..passes.specification import DERIVED_TERMS
from .problem import Problem, needs_rows


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Its scores come with the rows that have a level or a hole new to the model, by feature."""

    predictor: Predictor
    fitted: CrossProducts
    missing: str
    owner: str  # what errors call the model

    def score_rows(self, X: Any, y: Any, given: Mapping[str, Any]) -> tuple[float, Counter[str]]:
        data, passes, predictor = self._open(X, y, given)
        outcome, null = predictor.outcome, None
        if outcome.family and not outcome.classes and (outcome.offset or outcome.exposure):
            glm, intercept = GlmRows.read(data, outcome.family), predictor.models.coding.intercept
            null = Problem(glm.products, intercept, glm.passes, glm).objective.null_loss
        return passes.reduce(GoodnessOfFit(predictor, null))

    def score_summary(self, products: CrossProducts) -> tuple[float, Counter[str]]:
        products.require_one_model()
        models, outcome = self.predictor.models, self.predictor.outcome
        if outcome.family or outcome.log or not self.predictor.is_linear:
            raise needs_rows("Scoring this model")
        problem = "The model cannot be scored on this summary"
        self.predictor.conventions.require_same_zones(products.findings.conventions, problem)
        scatter, unseen = products.used_scatter, Counter[str]()
        numbers = find_names(models.coding.names, products.feature_names, "score")
        for own, contrasts, number in zip(models.coding.terms, models.coding.contrasts, numbers):
            own.union(
                theirs := products.terms[number]
            )  # refuses a term that is made in another way
            if not own.parents:
                is_new = [cell[0] not in contrasts[0].rows for cell in theirs.cells]
                unseen[own.name] = int(scatter.counts[products.schema.places[number]] @ is_new)
        (error,) = models.squared_errors(products.terms, scatter, bool(products.schema.absorb))
        total = scatter.y_variance * scatter.weight
        return float(1 - error / total) if total else float(not error), +unseen

    def errors(self, data: Dataset) -> Errors:
        """For the report."""
        if not isinstance(data, Dataset):
            raise must_be("rows", "a Dataset, such as Dataset(X, y)", type(data))
        fitted = self.fitted
        dropping = fitted.missing_counts if fitted.settings.missing == "drop" else ()
        others = [n for n in fitted.schema.inputs if n in dropping and n in data.source.kinds]
        _, passes, predictor = self._open(data, None, {}, others)
        return passes.reduce(BinErrors.of(predictor, fitted, data.options["holdout"] is not None))

    def _open(
        self, X: Any, y: Any, given: Mapping[str, Any], others: Sequence[str] = ()
    ) -> tuple[Dataset, Passes, Predictor]:
        """The rows with the columns that the model reads, and the model under their names.

        A hole in one of the `others` drops its row, as it did in the fit.
        """
        own, fitted = self.predictor, self.fitted
        is_dataset = isinstance(X, Dataset)
        rows = X.source if is_dataset else open_rows(X, own.conventions)
        predictor = own.renamed(names_in(rows, own, own.inputs, self.owner))
        options = {name: value for name, value in given.items() if value is not None}
        role = "offset" if predictor.outcome.offset else "exposure"
        is_given = role in options or (is_dataset and X.options[role] is not None)
        if getattr(predictor.outcome, role) and not is_given:
            options[role] = getattr(with_offset(predictor, rows, self.owner)[0].outcome, role)
        if fitted.schema.trials and not is_dataset:
            options["trials"] = fitted.schema.trials
        # The holdout must be the fit's, even if its groups came from `absorb` or from `fit`.
        if is_dataset and (groups := X.settings.groups or fitted.settings.groups) in rows.kinds:
            options["groups"] = groups
        columns = list(dict.fromkeys([*predictor.inputs, *others]))
        formats = {**own.date_formats, **predictor.date_formats}
        dates = [name for name in formats if name in columns]
        options |= {
            "columns": columns,
            "categorical": predictor.labels,
            "calendar": dates,
            "date_format": next(filter(None, map(formats.get, dates)), None),
            "missing": fitted.settings.missing if self.missing == "raise" else self.missing,
            "log": [term.name for term in predictor.models.coding.terms if term.log],
            **dict.fromkeys(["exclude", "absorb", "cv", *DERIVED_TERMS]),
        }
        data = X.with_options(**options) if is_dataset else Dataset(rows, y, **options)
        data.trained = predictor.conventions
        passes = data.open(has_labels=predictor.outcome.event_label is not None)
        schema = passes.plan.schema
        if others:  # no prediction would notice a NaN in them
            numbers = frozenset([*schema.inputs, *schema.role_numbers])
            passes.plan = replace(passes.plan, known_holes=numbers)
        outcome = replace(predictor.outcome, offset=schema.offset, exposure=schema.exposure)
        outcome = replace(outcome, column=schema.targets[0].column)
        return data, passes, replace(predictor, outcome=outcome)
