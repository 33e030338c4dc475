"""What a fitted model does with new rows. A loaded one does it without scikit-learn."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..io.files.listing import is_path
from ..io.models import predictor_from_json, predictor_to_json
from ..io.tables.containers import as_container
from ..messages import refusal
from ..model.predictor import Predictor
from ..model.products import CrossProducts
from ..parameters import UNSEEN, require
from ..passes.apply import predict_rows, take_columns
from ..passes.dataset import Dataset
from ..passes.matching import match, names_in, open_rows


class Fitted:
    """One fitted model, or one for each group and target."""

    _predictor: Predictor
    _roles = "offset", "exposure", "date_format"  # the options of `predict` that are not a reader's
    _owner = "the model"  # as errors call it
    unseen: str = "mean"

    def _fitted(self) -> Predictor:
        return self._predictor

    def _map(self, X: Any, predictor: Predictor, finish: Any = np.asarray, **options: Any) -> Any:
        """Predict the rows of X. A `Dataset` supplies the options that are not given."""
        if isinstance(X, CrossProducts):
            raise TypeError("predict needs rows, not a summary. Pass a frame, an array or a path.")
        if isinstance(X, Dataset):
            if X.options["filters"]:
                raise refusal(
                    "predict gives a value for every row. Pass a Dataset without filters."
                )
            own = {role: X.options[role] for role in self._roles if options.get(role) is None}
            X, reading = X.given  # it is opened again, to read labels as the training data had them
            options = reading | options | own
        given = {role: options.pop(role, None) for role in self._roles}
        rows = open_rows(X, predictor.conventions, **options)
        predictor, vectors = self._match(predictor, rows, **given)
        return predict_rows(predictor, rows, vectors, self.unseen, finish)

    def _match(self, predictor: Predictor, rows: Any, **given: Any) -> tuple[Predictor, Any]:
        return match(predictor, rows, self._owner, **given)


class FittedModel(Fitted):
    """The methods that an estimator shares with a model that `load` has read."""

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
        predictor = self._fitted()
        finish = predictor.outcome.labels if predictor.outcome.classes else np.asarray
        return self._map(X, predictor, finish, offset=offset, exposure=exposure, **options)

    def predict_proba(
        self, X: Any, offset: Any = None, exposure: Any = None, **options: Any
    ) -> Any:
        """For a yes/no target, a column of probabilities for each of `classes_`.

        Parameters
        ----------
        X, offset, exposure, **options
            As for `predict`.

        Returns
        -------
        array or frame
        """
        if not (predictor := self._fitted()).outcome.classes:
            raise AttributeError("predict_proba needs family='binomial'. Use predict.")
        finish = predictor.outcome.probabilities
        return self._map(X, predictor, finish, offset=offset, exposure=exposure, **options)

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
        return self._fitted()

    def _output_names(self) -> list[str]:
        """What `transform` keeps: the inputs of the chosen terms, and any column of offsets."""
        predictor = self._fitted()
        known = predictor.outcome.offset or predictor.outcome.exposure
        return [*predictor.used, *([known] if known and predictor.has_offset_column else [])]

    def _take_columns(self, X: Any) -> Any:
        X = as_rows(X, "transform")
        names = names_in(X, self._fitted(), self._output_names(), self._owner)
        return take_columns(X, list(names.values()))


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
        require("unseen", self.unseen, UNSEEN)
        self.selected_ = list(self._predictor.selected)
        if classes := self._predictor.outcome.classes:
            self.classes_ = np.array(classes)

    def __repr__(self) -> str:
        target = self._predictor.outcome.column
        return f"<LoadedModel of {target!r}: {len(self.selected_)} features>"

    def transform(self, X: Any) -> Any:
        """The input columns that the model's features use, with every row. Lazy if X is."""
        return self._take_columns(X)


def as_rows(X: Any, method: str) -> Any:
    if isinstance(X, CrossProducts | Dataset) or is_path(X):
        raise TypeError(
            f"{method} needs rows, not a summary, a Dataset or a path. Pass an array or a frame, "
            "such as dask.dataframe.read_parquet(path)."
        )
    return as_container(X)
