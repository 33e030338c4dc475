"""What every estimator has: a linear model that predicts, scores and describes itself."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..io.text import ReadOptions
from ..messages import Either, Message, Option, message_of, refusal
from ..model.families import Family, family_of
from ..model.objective import Objective
from ..model.predictor import Predictor
from ..model.products import CrossProducts
from ..parameters import BOOLEAN, MISSING, UNSEEN, validate
from ..passes.dataset import Dataset, require_no_leak
from ..passes.glm import GlmRows
from ..passes.predictions import about_unseen, require_seen
from ..passes.summarize import summarize
from ..report import notes
from ..report.summary import Summary, TextTable
from ..report.tables import model_tables
from .evaluation import Evaluation
from .fitted import FittedModel
from .holdout import holdout_results, holdout_scores, splits_clusters
from .inference import final_results, predictor_of, robust_covariance
from .problem import Problem, needs_rows, require_varying_target, without_constant_parts

FIT_OPTIONS = "y", "sample_weight", "groups", "offset", "exposure", "clusters"
DATASET_OPTIONS = {
    *inspect.signature(Dataset).parameters,
    *(each.name for each in fields(ReadOptions)),
}


def _is_classifier(estimator: LinearModel) -> bool:
    family = getattr(estimator, "family", None)
    return family == "binomial" if isinstance(family, str) else type(family).__name__ == "Binomial"


@dataclass(eq=False, repr=False, kw_only=True)
class LinearModel(FittedModel, RegressorMixin, BaseEstimator):
    """The base of all estimators. A subclass's `_fit_opened` chooses terms for `_adopt`."""

    fit_intercept: bool = field(default=True, metadata=BOOLEAN)
    missing: str = field(default="raise", metadata=MISSING)
    unseen: str = field(default="mean", metadata=UNSEEN)

    # Under metadata routing, groups are meant for a splitter unless the user says otherwise.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    _is_quiet = False  # if so, warnings only go into the notes

    predict_proba = available_if(_is_classifier)(FittedModel.predict_proba)

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        clusters: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Read the rows, make any selection, and fit the final model.

        Parameters
        ----------
        X : array, frame, path, stream, Dataset or CrossProducts
        y : vector or str, optional
            The target, or the name of its column. A `Dataset` or a summary has its own.
        sample_weight, groups, clusters, offset, exposure : vector or str, optional
            As for `Dataset`.

        Returns
        -------
        self
        """
        self._start_fit()
        given = {"sample_weight": sample_weight, "groups": groups, "clusters": clusters}
        with self._advising(X):
            data = self._open(X, y, self._folds(), offset=offset, exposure=exposure, **given)
            self._check_names(data.feature_names)
            self._fit_opened(data)
        return self

    @available_if(_is_classifier)
    def decision_function(self, X: Any, offset: Any = None, exposure: Any = None) -> Any:
        """The linear predictor of the later of `classes_`; for the logit link, its log odds.

        Parameters
        ----------
        X, offset, exposure
            As for `predict`.

        Returns
        -------
        array or series
        """
        outcome = self._fitted().outcome
        without_link = replace(self._predictor, outcome=replace(outcome, family=None))
        sign = np.positive if outcome.event else np.negative
        return self._map(X, without_link, sign, offset=offset, exposure=exposure)

    def score(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> float:
        """R²; for a yes/no target the accuracy; for another family the share of the deviance.

        Parameters
        ----------
        X, y, sample_weight, offset, exposure
            As for `fit`. A `CrossProducts` serves only for least squares.

        Returns
        -------
        float
            The null model that it is measured against has any offset or exposure.
        """
        given = {"sample_weight": sample_weight, "offset": offset, "exposure": exposure}
        if isinstance(X, CrossProducts):
            refuse_extras(y=y, **given)
            score, unseen = self._evaluation().score_summary(X)
        else:
            score, unseen = self._evaluation().score_rows(X, y, given)
        require_seen(unseen, self.unseen)
        if unseen:
            warnings.warn(about_unseen(unseen), stacklevel=2)
        return score

    def summary(self, full: bool = False) -> Summary:
        """Any steps, the final model and notes. Print it, or show it in a notebook.

        Parameters
        ----------
        full : bool
            Unless true, a long path shows its two ends, and a term of many columns is one line,
            with the joint test of them all.

        Returns
        -------
        str
            It also has `as_text()` and `as_html()`, and its `tables` and `notes`.
        """
        check_is_fitted(self)
        return Summary(self._tables(full), self._notes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "raise"
        if _is_classifier(self):
            tags.estimator_type, tags.regressor_tags = "classifier", None
            tags.classifier_tags = ClassifierTags(multi_class=False)
        elif getattr(self, "family", "gaussian") != "gaussian":
            tags.target_tags.positive_only = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "results_")

    @property
    def _family(self) -> Family | None:
        return family_of(getattr(self, "family", "gaussian"))

    @property
    def _cov_type(self) -> str:
        return getattr(self, "cov_type", "nonrobust")

    def _fitted(self) -> Predictor:
        check_is_fitted(self)
        return self._predictor

    @property
    def _owner(self) -> str:  # type: ignore[override]
        return type(self).__name__

    def _evaluation(self) -> Evaluation:
        return Evaluation(self._fitted(), self.products_, self.missing, self._owner)

    def _start_fit(self) -> None:
        """Check the parameters, and forget the last fit so that a failure leaves no half of it."""
        validate(self)
        self._check_parameters()
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)

    def _check_parameters(self) -> None:
        """Refuse combinations of parameters that make no sense."""

    def _check_names(self, features: list[str]) -> None:
        """Refuse parameters that do not suit these features, before any row is read."""

    def _folds(self) -> Any:
        """The `cv` to read the rows with, or None if no folds are needed."""
        return None

    def _fit_opened(self, data: Dataset | CrossProducts) -> None:
        raise NotImplementedError

    @contextmanager
    def _advising(self, X: Any) -> Iterator[None]:
        """An error must not recommend an option that neither this estimator nor X has."""
        own = {*FIT_OPTIONS, *(each.name for each in fields(self))}
        try:
            yield
        except (ValueError, MemoryError) as error:
            if not isinstance(X, Dataset) and len((message := message_of(error)).parts) > 1:
                error.args = (Message(*(_spelled_in_dataset(part, own) for part in message.parts)),)
            raise

    def _open(self, X: Any, y: Any, cv: Any = None, **given: Any) -> Dataset | CrossProducts:
        """Plan the passes, unless X is a summary already."""
        given = {option: value for option, value in given.items() if value is not None}
        if isinstance(X, CrossProducts):
            refuse_extras(y=y, **given)
            if family := self._family:
                raise needs_rows(Message(Option("family", family.name)))
            if self._cov_type != "nonrobust":
                raise needs_rows(Message(Option("cov_type", self._cov_type)))
            return X
        folds = {} if cv is None else {"cv": cv, "random_state": getattr(self, "random_state", 0)}
        if isinstance(X, Dataset):
            for name in given if y is None else ["y"]:
                if X.options[name] is not None:
                    raise ValueError(f"The Dataset has {name} already. Give it only there.")
            if X.options["missing"] == "raise" != self.missing:
                given["missing"] = self.missing
            if folds and X.options["cv"] is None:  # a new seed would move its holdout
                given |= {"cv": cv} if X.options["holdout"] else folds
            X = X.with_options(**given) if given else X
        else:
            if not isinstance(y, str | None) and (getattr(y, "ndim", 0) or np.asarray(y).ndim) == 2:
                message = "A column-vector y was passed when a 1d array was expected."
                warnings.warn(message, DataConversionWarning, stacklevel=3)
            X = Dataset(X, y, missing=self.missing, **given, **folds)
        if (self._cov_type == "cluster") != (X.options["clusters"] is not None):
            both = Option("cov_type", "cluster"), " and ", Option("clusters", ...)
            raise refusal(*both, " go together. Give both.")
        return X

    def _read(self, data: Dataset | CrossProducts, is_reread: bool = False) -> Problem:
        """Make the first pass, if it is still to be made."""
        passes = glm = None
        data.require_one_model()
        if isinstance(data, CrossProducts):
            products = data
        elif family := self._family:
            glm = GlmRows.read(data, family)
            products, passes = data.reviewed(glm.products), glm.passes
        else:
            data.require_least_squares()
            passes = data.open(is_reread or self._cov_type != "nonrobust")
            products = data.reviewed(summarize(passes, data.settings)[0])
        return self._problem(products, passes, glm)

    def _problem(
        self, products: CrossProducts, passes: Any = None, glm: GlmRows | None = None
    ) -> Problem:
        products.require_one_model()
        if products.settings.array_width is None:
            require_no_leak(products, among=products.feature_names)
        products, left_out = without_constant_parts(products)
        if left_out:
            glm = glm and replace(glm, products=products)
        if glm:
            require_varying_target(products)
        intercept = self.fit_intercept or bool(products.schema.absorb)
        return Problem(products, intercept, passes, glm, notes=left_out)

    def _adopt(
        self,
        problem: Problem,
        terms: Sequence[int],
        objective: Objective | None = None,
        aliased: Sequence[str] = (),
        features: Sequence[str] | None = None,
    ) -> None:
        """Make the model of these terms the estimator's own."""
        products = problem.products
        results: Any = final_results(problem, terms, objective=objective)
        fit, coding, outcome = results.fit, results.fit.coding, problem.outcome
        if self._cov_type != "nonrobust":
            results = replace(results, covariance=robust_covariance(problem, self._cov_type, fit))
        features = products.schema.inputs if features is None else features
        self._predictor = predictor_of(problem, fit, terms, features)
        self.products_, self.n_features_in_ = products, len(features)
        if products.settings.array_width is None:
            self.feature_names_in_ = np.array(features, object)
        self.coef_, self.intercept_ = fit.coef.copy(), fit.intercept
        self.n_dropped_ = products.n_dropped
        fitted = set(coding.term_of[fit.columns].tolist())
        whole = [coding.names[term] for term in terms if term not in fitted]
        levels = [coding.column_names[c] for c in fit.aliased if coding.term_of[c] in fitted]
        self.aliased_ = list(dict.fromkeys([*aliased, *whole, *levels]))
        self._notes = [
            *(problem.passes.source.notes if problem.passes else ()),
            *problem.notes,
            *notes.about_data(products, self.aliased_),
            *notes.about_model(products, results),
        ]
        if effects := self._predictor.effects:
            self._notes.append(notes.about_effects({k: len(v) for k, (v, _) in effects.items()}))
        if outcome.classes:
            self.classes_ = np.array(outcome.classes)
        if problem.glm:
            self.separated_ = results.separated_names
            if self.separated_:
                self._warn(notes.about_separation(self.separated_))
        elif fit.df_resid < 1 or fit.is_perfect:
            self._warn(notes.NO_RESIDUAL if fit.df_resid < 1 else notes.PERFECT_FIT)
        self.results_ = results

    def _test_on_holdout(self, problem: Problem, terms: Sequence[int], advice: str = "") -> None:
        products = self.products_
        if not products.parts_of("holdout"):
            if products.settings.holdout:
                self._warn(notes.EMPTY_HOLDOUT)
            return
        refit = self.holdout_results_ = holdout_results(problem, terms, self._cov_type)
        self.__dict__.update(scores := self._holdout_scores(problem))
        if not np.isfinite(refit.pvalues).any():
            advice = notes.NO_HOLDOUT_TESTS if refit.covariance and len(refit.params) else ""
        if splits_clusters(products):
            advice = notes.clusters_on_both_sides(str(products.schema.clusters))
        self._notes.append(notes.about_holdout(products, scores, bool(problem.glm), advice))

    def _holdout_scores(self, problem: Problem) -> dict[str, Any]:
        return holdout_scores(problem, self.results_.fit, self.holdout_results_)

    def _tables(self, full: bool) -> list[TextTable]:
        thin = notes.thin_levels(self.products_, self.results_.fit.models.coding)
        return model_tables(self.results_, getattr(self, "holdout_results_", None), full, thin)

    def _warn(self, note: str) -> None:
        self._notes.append(note)
        if not self._is_quiet:
            warnings.warn(note, stacklevel=4)


def _spelled_in_dataset(part: Any, own: set[str]) -> Any:
    """Advice to set an option that only a `Dataset` has must say so."""
    is_advice = isinstance(part, Option) and part.value is not None
    if is_advice and part.name in DATASET_OPTIONS - own:
        return Either(f"Dataset(X, y, {part})", part)
    return part


def refuse_extras(**given: Any) -> None:
    for name, value in given.items():
        if value is not None:
            raise ValueError(f"A CrossProducts is complete in itself. Give {name} to scan instead.")
