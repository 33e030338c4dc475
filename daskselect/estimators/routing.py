"""Predict with many models: each row goes to its group's, for every target."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..io.models import predictor_from_json, predictor_to_json
from ..io.tables.containers import as_vector, is_frame
from ..messages import Either, counted, refusal
from ..model.predictor import Predictor, Predictors
from ..parameters import UNSEEN, require
from ..passes.matching import columns_of, is_in_memory, match
from .fitted import Fitted


class FittedModels(Fitted):
    """The methods that `Each` shares with the models that `load` has read."""

    _predictor: Predictors
    _roles = "offset", "by", "date_format"

    def predict(
        self,
        X: Any,
        by: Any = None,
        offset: Any = None,
        date_format: str | None = None,
        **options: Any,
    ) -> Any:
        """Predict each row with the model of its group.

        Parameters
        ----------
        X : array, frame, path, stream or Dataset
        by, offset : str or vector, optional
            By default, the columns that were named in the scan.
        date_format, **options
            How to read X, as for `scan`.

        Returns
        -------
        array, series or frame
            With a column for each target if there are several, and lazy for Dask data, a path or
            a stream. A row whose group has no model gets NaN; for rows in memory, a warning counts
            them.
        """
        every = self._fitted()
        found = self._map(X, every, by=by, offset=offset, date_format=date_format, **options)
        return found.rename(columns=dict(enumerate(every.targets))) if is_frame(found) else found

    def _match(self, predictor: Predictor, rows: Any, **given: Any) -> tuple[Predictor, Any]:
        """With the name that the groups have among the rows, or beside them."""
        every, by, groups = self._predictor, given.pop("by"), {}
        if every.by is None:
            if by is not None:
                raise ValueError("The models were fitted without groups. Leave by out.")
        elif not isinstance(by, str | None):
            if not is_in_memory(rows):
                raise ValueError("For a path or Dask data, give by as a column's name.")
            every, groups = replace(every, has_by_column=False), {every.by: as_vector(by, "by")}
        elif (every := replace(every, by=by or every.by)).by not in columns_of(rows)[0]:
            advice = Either(" Add it, or pass the groups as by=....", "")
            raise refusal(f"X lacks the column {every.by!r} of the groups.", advice)
        predictor, vectors = match(every, rows, **given)
        return predictor, vectors | groups

    def _to_json(self) -> dict[str, Any]:
        every = self._predictor
        models = [{"group": g, **predictor_to_json(each)} for (_, g), each in every.members.items()]
        return {"unseen": self.unseen, "targets": every.targets, "by": every.by, "models": models}


class LoadedModels(FittedModels):
    """The models of an `Each` that `load` has read. They predict, and cannot be fitted again."""

    def __init__(self, content: Mapping[str, Any]) -> None:
        found = [(each["group"], predictor_from_json(each)) for each in content["models"]]
        members = {(each.outcome.column, group): each for group, each in found}
        self._predictor = Predictors.of(members, content["targets"], content["by"])
        self.unseen = content["unseen"]
        require("unseen", self.unseen, UNSEEN)

    def __repr__(self) -> str:
        return f"<LoadedModels: {counted(len(self._predictor.members), 'model')}>"
