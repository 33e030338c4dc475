"""What every selector has: `fit` around one search, a lazy `transform`, a path and a plot."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import field, replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .. import compat
from ..io.files.output import atomic_output
from ..io.tables.containers import is_frame, is_lazy
from ..linalg.blas import blas_for
from ..messages import Option, find_names, refusal
from ..model.deviance import Deviance
from ..model.newton import FrozenNewton
from ..model.objective import Objective
from ..model.products import CrossProducts
from ..parameters import FOLDS, NAMES, SEED
from ..passes import apply
from ..passes.dataset import Dataset
from ..passes.diagnostics import BinErrors, Errors
from ..passes.planning import as_names
from ..report import notes, plots, reasons
from ..report.frames import path_frame
from ..report.pictures import CURVE, PATH, Picture
from ..report.selection import SelectionReport
from ..report.summary import TextTable
from ..report.tables import path_table
from .docstrings import estimator
from .fitted import as_rows
from .model import LinearModel
from .problem import Problem, Selection, require_varying_target
from .scoring import score_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DEFAULT_FOLDS = 5


@estimator
class Selector(SelectorMixin, LinearModel, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The base of all selectors. A subclass lists its parameters and implements `_search`."""

    keep: Any = field(default=None, metadata=NAMES)

    _title: ClassVar[str] = "Feature selection"

    def __init_subclass__(cls, **options: Any) -> None:
        # scikit-learn's wrapper would compute a Dask result, so `transform` does the wrapping.
        super().__init_subclass__(auto_wrap_output_keys=None, **options)
        compat.offer_set_output(cls)

    def transform(self, X: Any) -> Any:
        """The input columns that the chosen terms use, with every row.

        Parameters
        ----------
        X : array or frame

        Returns
        -------
        array or frame
            Lazy if X is. Arrow and Polars data give pandas.
        """
        chosen = self._take_columns(X)
        if not is_lazy(chosen):
            return compat.wrap_transform_output(self, chosen, as_rows(X, "transform"))
        if is_frame(chosen) or not compat.wants_frames(self):
            return chosen
        return chosen.to_dask_dataframe(columns=self._output_names())

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit, and then transform X.

        Parameters
        ----------
        X, y, **fit_params
            As for `fit`. X must be an array or a frame.

        Returns
        -------
        array or frame
        """
        as_rows(X, "fit_transform")
        return self.fit(X, y, **fit_params).transform(X)

    def inverse_transform(self, X: Any) -> Any:
        """Put back, as zeros, the columns that `transform` left out. Lazy if X is.

        Parameters
        ----------
        X : array or frame
            As `transform` gives it.

        Returns
        -------
        array or frame
        """
        X, taken = as_rows(X, "inverse_transform"), self._output_names()
        if (width := len(X.columns) if is_frame(X) else X.shape[1]) != len(taken):
            raise ValueError(f"X has {width} columns, but transform gives {len(taken)}.")
        names = list(dict.fromkeys([*self._predictor.features, *taken]))
        return apply.restore_columns(X, taken, names)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` gives.

        Parameters
        ----------
        input_features : list of str, optional
            As in scikit-learn.

        Returns
        -------
        ndarray of str
        """
        names = self._output_names()
        if input_features is not None:
            offsets = names[self.support_.sum() :]
            own = [name for name in input_features if name not in offsets]
            names = [*super().get_feature_names_out(own), *offsets]
        return np.array(names, object)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the search: its path, or the ranking or the curve of a selector that has one.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        check_is_fitted(self)
        return next(self._pictures()).draw(ax)

    def report(
        self,
        path: str | PathLike[str],
        *,
        rows: Dataset | None = None,
        notes: Sequence[str] = (),
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        """Write one self-contained HTML page that explains the selection.

        Parameters
        ----------
        path : str or path
            A file or a URL.
        rows : Dataset, optional
            Plot the model's errors on these, in one pass. Without them, no row is read.
        notes : list of str
            More sentences about the data.
        storage_options : dict, optional
            Settings for the file system of a URL.
        """
        check_is_fitted(self)
        errors = self._errors if rows is None else self._evaluation().errors(rows)
        with blas_for(self.products_.width), np.errstate(all="ignore"):  # NaN shows as a blank
            html = self._describe(errors).html([notes] if isinstance(notes, str) else notes)
        with atomic_output(path, storage_options) as file:
            file.write(html.encode())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    # What a selector may define.

    def _search(self, problem: Problem) -> Selection:
        raise NotImplementedError

    def _explanation(self) -> reasons.Explanation:
        """How the report explains the search."""
        return reasons.Explanation()

    def _pictures(self) -> Iterator[Picture]:
        """What the report shows of it. `plot` draws the first."""
        yield Picture(PATH, partial(plots.plot_path, self.path_, self._title))

    def _check_names(self, features: list[str]) -> None:
        find_names(as_names(self.keep), features, "keep")

    def _rereads(self, data: Dataset) -> bool:
        """Whether least squares will need the rows again."""
        return False

    # What they share.

    def _describe(self, errors: Errors | None) -> SelectionReport:
        objective, names = self._final_objective(), self.products_.feature_names
        return SelectionReport(
            title=self._title,
            explanation=self._explanation(),
            pictures=list(self._pictures()),
            path=self.path_,
            products=self.products_,
            objective=objective,
            outcome=self._predictor.outcome,
            chosen=find_names(self.selected_, names, "report"),
            keep=objective.forced(find_names(as_names(self.keep), names, "keep")),
            aliased=self.aliased_,
            results=self.results_,
            holdout_results=getattr(self, "holdout_results_", None),
            holdout_r2=getattr(self, "holdout_r2_", None),
            errors=errors,
            notes=self._notes,
        )

    def _curve(self, curve: pd.DataFrame, scoring: Any = None) -> Picture:
        name = score_name(scoring, bool(self._family))
        return Picture(CURVE, partial(plots.plot_curve, curve, len(self.selected_), name))

    def _tables(self, full: bool) -> list[TextTable]:
        return [path_table(self.path_, self._title, full), *super()._tables(full)]

    def _require_room(self, option: str, count: int) -> None:
        if (n_kept := len(set(as_names(self.keep)))) > count:
            problem = f" names {n_kept} features, but ", Option(option), f" is {count}. Raise that."
            raise refusal(Option("keep"), *problem)

    def _require_least_squares(self, option: str, *values: str) -> None:
        if self._family and (value := getattr(self, option)) in values:
            advice = "With a ", Option("family"), ", use 'aic' or 'bic'."
            raise refusal(Option(option, value), " is for least squares only. ", *advice)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def _with_keep(self, problem: Problem) -> Problem:
        require_varying_target(problem.products)
        kept = find_names(as_names(self.keep), problem.products.feature_names, "keep")
        return replace(problem, wanted=kept)

    def _final_objective(self) -> Objective:
        """For plots and the report, with no rows."""
        return self._final_deviance or self.products_.objective(self.results_.fit.coding.intercept)

    def _fit_opened(self, data: Dataset | CrossProducts) -> None:
        with blas_for(len(data.feature_names)):
            problem = self._read(data, isinstance(data, Dataset) and self._rereads(data))
        problem = self._with_keep(problem)
        with blas_for(problem.products.width):
            self._adopt_selection(problem, self._search(problem))

    def _adopt_selection(
        self, problem: Problem, found: Selection, features: list[str] | None = None
    ) -> None:
        products, terms = problem.products, sorted(found.terms)
        objective = problem.objective.confirm(terms, terms)
        named = [step.term or 0 for step in found.steps if step.action == "aliased"]
        aliased = [
            *(products.terms[term].name for term in named if term not in terms),
            *found.aliased,
        ]
        self._adopt(problem, terms, objective, aliased, features)
        self.selected_ = list(self._predictor.selected)
        used = set(self._predictor.used)
        self.support_ = np.array([name in used for name in self._predictor.features], bool)
        exact_loss = self.results_.fit.loss if problem.glm else None
        self.path_ = path_frame(objective, found.steps, exact_loss)
        self._final_deviance = (
            FrozenNewton(objective).final if isinstance(objective, Deviance) else None
        )
        self._errors: Errors | None = None
        if (glm := problem.glm) and glm.outcome.classes:  # from the rows in memory, with no pass
            has_holdout = any(chunk.part.kind == "holdout" for chunk in glm.chunks)
            errors = BinErrors.of(self._predictor, products, has_holdout).on(glm.chunks)
            self._errors = replace(errors, is_sample=not glm.is_held)
        self.__dict__.update(found.attributes)
        self._notes += found.notes
        if problem.glm and problem.glm.family.has_dispersion and np.isfinite(self.results_.aic):
            self._notes.append(notes.RELATIVE_CRITERIA)
        empty = [] if terms else [notes.nothing_chosen(products, problem.intercept)]
        for warning in [*found.warnings, *empty]:
            self._warn(warning)
        if terms and not products.settings.holdout:
            self._notes.append(notes.AFTER_SELECTION)
        self._test_on_holdout(problem, terms, notes.TRUST_HOLDOUT)


@estimator
class FamilySelector(Selector):
    """A selector that serves generalised linear models too."""

    family: Any = "gaussian"


@estimator
class FoldSelector(FamilySelector):
    """A selector that may cross-validate."""

    cv: Any = field(default=DEFAULT_FOLDS, metadata=FOLDS)
    random_state: Any = field(default=0, metadata=SEED)

    def _folds(self) -> Any:
        if not self._needs_folds():
            return None
        return DEFAULT_FOLDS if self.cv is None else self.cv

    def _needs_folds(self) -> bool:
        return True
