"""Models of every feature: least squares, and the generalised linear model."""

from __future__ import annotations

from dataclasses import field, replace
from typing import Any, Self

from ..linalg.blas import blas_for
from ..model.products import CrossProducts, Findings
from ..model.robust import COV_TYPES
from ..parameters import one_of, validate
from ..passes.dataset import Dataset
from ..passes.matching import names_in, open_rows
from ..passes.passes import NoRowsError
from .docstrings import estimator
from .model import LinearModel
from .problem import Problem


@estimator
class FullModel(LinearModel):
    """A model of every feature."""

    def _fit_opened(self, data: Dataset | CrossProducts) -> None:
        self._fit_all(self._read(data))

    def _fit_all(self, problem: Problem) -> None:
        terms = range(len(problem.products.terms))
        with blas_for(problem.products.width):
            self._adopt(problem, terms)
            self._test_on_holdout(problem, terms)


@estimator
class GLM(FullModel):
    """A generalised linear model with its inference, from a few passes over the rows.

    With a binomial family it is a binary classifier.

    Parameters
    ----------

    Attributes
    ----------

    Examples
    --------
    >>> model = GLM("binomial").fit([[1], [2], [3], [4], [5]], ["no", "no", "yes", "no", "yes"])
    >>> model.results_.params.round(2).to_dict()
    {'const': -3.89, 'x0': 1.09}
    >>> model.predict([[0], [9]]).tolist()
    ['no', 'yes']
    """

    family: Any = field(default="gaussian", kw_only=False)
    cov_type: str = field(default="nonrobust", kw_only=False, metadata=one_of(*COV_TYPES))


@estimator
class OLS(FullModel):
    """Least squares with its inference, from one pass over the rows.

    Of columns that depend on one another it leaves out the later, and names it in `aliased_`.

    Parameters
    ----------

    Attributes
    ----------

    Examples
    --------
    >>> model = OLS().fit([[1], [2], [3], [4]], [3, 5, 6, 9])
    >>> model.results_.params.round(2).to_dict()
    {'const': 1.0, 'x0': 1.9}
    """

    cov_type: str = field(default="nonrobust", metadata=one_of(*COV_TYPES))

    _waiting = Findings()  # of the batches before the first usable row

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, a `Dataset` or a `CrossProducts` to those so far, as if all came in one fit.

        A batch without a usable row adds only to the count of dropped rows.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        self
        """
        validate(self)
        if self.cov_type != "nonrobust":
            raise ValueError("Robust errors need all the rows at once. Use fit, not partial_fit.")
        known: Any = vars(self)["_so_far"] if hasattr(self, "results_") else None
        findings = self._waiting
        try:
            with self._advising(X):
                if known is None or isinstance(X, CrossProducts | Dataset):
                    batch = self._open(X, y, sample_weight=sample_weight)
                    batch = batch.scan() if isinstance(batch, Dataset) else batch
                    known = batch if known is None else known + batch
                else:
                    known = self._with_rows(known, X, y, sample_weight)
        except NoRowsError as error:
            findings += error.findings
        if known is None:
            self._waiting = findings
            return self
        known = replace(known, findings=known.findings + findings)
        self._fit_all(self._problem(known))
        self._so_far = known  # unlike `products_`, it keeps the parts of a date that are constant
        return self

    def _fit_all(self, problem: Problem) -> None:
        self._so_far, self._waiting = problem.products, Findings()
        super()._fit_all(problem)

    def _with_rows(self, known: CrossProducts, X: Any, y: Any, sample_weight: Any) -> CrossProducts:
        """The summary so far plus these rows, read as the same terms. Unweighted rows weigh 1."""
        if known.n_folds or known.settings.holdout:
            raise ValueError("The model has folds or a holdout. Scan the new rows in the same way.")
        rows = open_rows(X, known.findings.conventions)
        schema = known.schema
        names = names_in(rows, self._predictor, schema.inputs, self._owner)
        terms = [term.renamed(names) for term in known.terms]
        parts = (part for term in (*terms, *schema.targets) for part in term.parts)
        if (
            not all(part.is_column and not part.log for part in parts)
            or schema.absorb
            or schema.offset
        ):
            raise ValueError(
                "The model's summary was scanned with options. Pass a Dataset that has the same."
            )
        data = Dataset(
            rows,
            y,
            columns=list(names.values()),
            categorical=[term.name for term in terms if term.is_categorical],
            interactions=[(t.inputs[0], t.inputs[1]) for t in terms if t.parents],
            sample_weight=sample_weight,
            weight_kind=known.settings.weight_kind or "precision",
            missing=self.missing,
        )
        data.trained = known.findings.conventions
        batch = data.scan()
        back = {new: old for old, new in names.items()}
        weight_kind = known.settings.weight_kind or batch.settings.weight_kind
        settings = replace(known.settings, weight_kind=weight_kind)
        schema = schema.with_terms(term.renamed(back) for term in batch.terms)
        return replace(known, settings=settings) + replace(batch, schema=schema, settings=settings)
