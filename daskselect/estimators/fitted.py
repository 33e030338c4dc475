"""What a fitted model does with new rows. A loaded one does it without scikit-learn."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..io.files.listing import is_path
from ..io.models import predictor_from_json, predictor_to_json
from ..io.tables.containers import as_container, is_frame, name_of
from ..io.tables.table import Table
from ..linalg.lapack import Floats
from ..messages import Option, describe_counts, refusal, require_choice
from ..model.conventions import Conventions
from ..model.predictor import Predictor
from ..model.products import CrossProducts
from ..passes import apply
from ..passes.dataset import Dataset
from ..passes.predictions import predict_table

UNSEEN = "Rows have a level, or a hole, that the model was not fitted on: {}."


class FittedModel:
    """The methods that an estimator shares with a model that `load` has read."""

    _predictor: Predictor
    unseen: str = "mean"

    def predict(self, X: Any, offset: Any = None, exposure: Any = None, **options: Any) -> Any:
        """Predict the target, or for a yes/no target its label.

        Parameters
        ----------
        X : array, frame, path, stream or Dataset
            It needs only the model's columns. A row that lacks one of its numbers gets NaN.
            Every row of a `Dataset` is predicted, the held-out ones too.
        offset, exposure : str or vector, optional
            By default, the column that was named in `fit`.
        **options
            How to read X, as for `scan`: `date_format`, and for a path `storage_options`,
            `delimiter` and the like. The `na_values` of the training data apply to any X.

        Returns
        -------
        array or series
            A lazy Dask one for Dask data, a path or a stream, in the order of the rows.
        """
        outcome = self._fitted().outcome
        finish = outcome.labels if outcome.classes else None
        return self._map(X, finish, offset=offset, exposure=exposure, **options)

    def predict_proba(
        self, X: Any, offset: Any = None, exposure: Any = None, **options: Any
    ) -> Any:
        """For a yes/no target, a column of probabilities for each of `classes_`.

        It takes what `predict` does.
        """
        if not (outcome := self._fitted().outcome).classes:
            raise AttributeError("predict_proba needs family='binomial'. Use predict.")
        return self._map(X, outcome.probabilities, offset=offset, exposure=exposure, **options)

    def to_sql(self, dialect: str = "duckdb") -> str:
        """One SQL expression for the prediction; for a yes/no target, the event's probability.

        Parameters
        ----------
        dialect : str, default "duckdb"
            A dialect of sqlglot, such as "sqlite", "postgres", "bigquery" or "snowflake".

        Returns
        -------
        str
            It reads the model's columns by name, and is NULL where `predict` gives NaN.

        Examples
        --------
        >>> import daskselect as ds, pandas as pd, sqlite3
        >>> houses = pd.DataFrame({"area": [50, 60, 80, 90], "price": [110, 120, 170, 180]})
        >>> price = ds.OLS().fit(houses, "price").to_sql("sqlite")
        >>> query = f"SELECT ROUND({price}) FROM (SELECT 70 AS area)"
        >>> sqlite3.connect(":memory:").execute(query).fetchall()
        [(145.0,)]
        """
        from ..io.sql import to_sql  # importing sqlglot takes a while

        return to_sql(self._exported("written as SQL"), dialect, self.unseen == "mean")

    def _to_json(self) -> dict[str, Any]:
        return {"unseen": self.unseen, **predictor_to_json(self._exported("saved"))}

    def _exported(self, how: str) -> Predictor:
        predictor = self._fitted()
        if (other := getattr(self, "estimator_", None)) is not None:
            raise TypeError(
                f"Only a linear model can be {how}, but this {type(self).__name__} predicts with "
                f"a {type(other).__name__}. Fit it without estimator, or pickle it."
            )
        return predictor

    def _fitted(self) -> Predictor:
        return self._predictor

    def _linear_predictor(self, predictor: Predictor, table: Table) -> tuple[Floats, Counter[str]]:
        return predict_table(predictor, table)

    def _map(self, X: Any, finish: Any, is_linear: bool = False, **options: Any) -> Any:
        """`finish` turns the means, or if `is_linear` the linear predictor, into the result."""
        roles = "offset", "exposure", "date_format"
        rows, given = open_to_predict(X, self._fitted().conventions, roles, options)
        predictor, vectors = self._prepared(rows, *given)
        is_quiet = not apply.is_in_memory(rows)  # a worker's warning would reach no one
        on_table = partial(self._stand_in()._on_table, predictor, finish, is_linear, is_quiet)
        return apply.map_rows(on_table, rows, predictor, vectors, finish)

    def _prepared(
        self,
        rows: Any,
        offset: Any,
        exposure: Any,
        date_format: str | None,
        others: Sequence[str] = (),
    ) -> tuple[Predictor, dict[str, Any]]:
        """The predictor for these rows, and any vector beside them."""
        own = self._fitted()
        if own.array_width is None:
            is_own = offset is None and exposure is None and own.has_offset_column
            named = [each for each in (offset, exposure) if isinstance(each, str)]
            apply.require_columns(rows, [*(own.columns if is_own else own.inputs), *named, *others])
        predictor, vectors = self._with_offset(self._predictor_for(rows), rows, offset, exposure)
        if own.array_width is not None:  # only now are its columns' names known
            apply.require_columns(rows, [*predictor.inputs, *others])
        return apply.with_date_formats(predictor, rows, date_format), vectors

    def _stand_in(self) -> FittedModel:
        """A light copy for workers, without the summary or scikit-learn."""
        model = FittedModel()
        model.unseen = self.unseen
        return model

    def _on_table(
        self, predictor: Predictor, finish: Any, is_linear: bool, is_quiet: bool, table: Table
    ) -> Any:
        eta, new = self._linear_predictor(predictor, table)
        self._report_unseen(new, is_quiet)
        mean = eta if is_linear else predictor.outcome.mean(eta)
        return mean if finish is None else finish(mean)

    def _report_unseen(self, counts: Counter[str], is_quiet: bool = False) -> None:
        if not counts:
            return
        if self.unseen == "raise":
            advice = " Filter those rows out, fit again with them, or use "
            raise refusal(
                UNSEEN.format(describe_counts(counts)), advice, Option("unseen", "mean"), "."
            )
        if not is_quiet:
            warnings.warn(about_unseen(counts), stacklevel=6)

    def _predictor_for(self, X: Any) -> Predictor:
        predictor = self._fitted()
        return predictor.renamed(self._names_in(X, predictor.inputs))

    def _with_offset(
        self, predictor: Predictor, X: Any, offset: Any, exposure: Any
    ) -> tuple[Predictor, dict[str, Any]]:
        """With the name that its offset has in X, or among the vectors beside it."""
        outcome, vectors = predictor.outcome, {}
        for role, given in ("offset", offset), ("exposure", exposure):
            if (name := getattr(outcome, role)) is None:
                if given is not None:
                    raise ValueError(f"The model was fitted without an {role}. Leave that out.")
                continue
            if given is None and not predictor.has_offset_column:
                problem = f"The model was fitted with an {role}. Pass one, with "
                raise refusal(problem, Option(role, ...), ".")
            if given is None or isinstance(given, str):
                (name,) = self._names_in(X, [given or name]).values()
            else:
                vectors[name] = given
            outcome = replace(outcome, **{role: name})
        return replace(predictor, outcome=outcome), vectors

    def _names_in(self, X: Any, needed: Sequence[str]) -> dict[str, str]:
        """What each needed column is called in X. Where both have names, position never counts."""
        predictor = self._fitted()
        owner = type(self).__name__ if hasattr(self, "fit") else "the model"
        own, is_named = apply.columns_of(X)
        present, features, was_named = set(own), predictor.features, predictor.array_width is None
        has_same_names = present.issuperset(features) and (is_named or (was_named and is_frame(X)))
        is_role = not set(needed) <= set(features)  # such as an offset, which has no position
        if has_same_names or (was_named and (is_named or is_role)):
            if absent := [name for name in needed if name not in present]:
                raise ValueError(
                    f"X lacks the columns {absent[:10]}, which {owner} needs. The feature names "
                    "should match those that were passed during fit."
                )
            return {name: name for name in needed}
        if len(own) == predictor.array_width:
            features = list(map(name_of, range(len(own))))
        elif len(own) != len(features) or is_role:
            raise ValueError(
                f"X has {len(own)} features, but {owner} is expecting {len(features)} features as "
                "input. Pass the same columns as to fit."
            )
        elif was_named:
            warnings.warn(
                f"X does not have valid feature names, but {owner} was fitted with feature names. "
                "Its columns are taken in that order.",
                stacklevel=5,
            )
        renaming = dict(zip(features, own))
        return {name: renaming[name] for name in needed}

    def _output_names(self) -> list[str]:
        """What `transform` keeps: the inputs of the chosen terms, and any column of offsets."""
        predictor = self._fitted()
        known = predictor.outcome.offset or predictor.outcome.exposure
        return [*predictor.used, *([known] if known and predictor.has_offset_column else [])]

    def _take_columns(self, X: Any) -> Any:
        X = as_rows(X, "transform")
        return apply.take_columns(X, list(self._names_in(X, self._output_names()).values()))


class LoadedModel(FittedModel):
    """A model that `load` has read. It predicts as the estimator did, and cannot be fitted again.

    Attributes
    ----------
    selected_ : list of str
        The model's features.
    classes_ : ndarray
        The two labels of a yes/no target, in sorted order.
    unseen : {"mean", "raise"}
        What `predict` does with a level that the fit did not see.
    """

    def __init__(self, content: Mapping[str, Any]) -> None:
        self._predictor, self.unseen = predictor_from_json(content), content["unseen"]
        require_choice("unseen", self.unseen, ["mean", "raise"])
        self.selected_ = list(self._predictor.selected)
        if classes := self._predictor.outcome.classes:
            self.classes_ = np.array(classes)

    def __repr__(self) -> str:
        target = self._predictor.outcome.column
        return f"<LoadedModel of {target!r}: {len(self.selected_)} features>"

    def transform(self, X: Any) -> Any:
        """The input columns that the model's features use, with every row. Lazy if X is."""
        return self._take_columns(X)


def open_to_predict(
    X: Any, trained: Conventions, roles: Sequence[str], options: dict[str, Any]
) -> tuple[Any, list[Any]]:
    """The rows, and the value of each role. A `Dataset` supplies the options that are not given."""
    if isinstance(X, CrossProducts):
        raise TypeError("predict needs rows, not a summary. Pass a frame, an array or a path.")
    if isinstance(X, Dataset):
        if X.options["filters"]:
            raise ValueError("predict gives a value for every row. Pass a Dataset without filters.")
        own = {role: X.options[role] for role in roles if options.get(role) is None}
        X, reading = X.given  # it is opened again, to read labels as the training data had them
        options = reading | options | own
    given = [options.pop(role, None) for role in roles]
    return apply.open_rows(X, trained, **options), given


def about_unseen(counts: Mapping[str, int]) -> str:
    found = UNSEEN.format(describe_counts(counts))
    return f"{found} Each is predicted with its feature's mean effect, or as <rare> if it has that."


def as_rows(X: Any, method: str) -> Any:
    if isinstance(X, CrossProducts | Dataset) or is_path(X):
        raise TypeError(
            f"{method} needs rows, not a summary, a Dataset or a path. Pass an array or a frame, "
            "such as dask.dataframe.read_parquet(path)."
        )
    return as_container(X)
