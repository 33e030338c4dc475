"""Predict with many models: each row goes to its group's, for every target."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..io.models import predictor_from_json, predictor_to_json
from ..io.tables.containers import is_frame
from ..io.tables.table import Table
from ..linalg.lapack import Floats
from ..messages import Either, counted, listed, refusal, require_choice, shown
from ..model.conventions import Conventions
from ..model.predictor import Predictor
from ..model.terms.base import MISSING_LABEL
from ..model.terms.categories import NA
from ..passes import apply
from ..passes.by import by_group, groups_in
from ..passes.plan import with_dates, without_codes
from ..passes.predictions import predict_table
from .fitted import FittedModel, open_to_predict

NAMED_GROUPS = 6

Pair = tuple[str, str]
"""A target and a group, which is "" where there are none."""


@dataclass(frozen=True, eq=False)
class Predictors(Predictor):
    """A predictor for each target and group. Its inherited fields hold what they all share."""

    members: Mapping[Pair, Predictor] = field(default_factory=dict)
    targets: Sequence[str] = ()
    by: str | None = None
    has_by_column: bool = True  # or else the groups are passed beside X

    @classmethod
    def of(
        cls, members: Mapping[Pair, Predictor], targets: Sequence[str], by: str | None
    ) -> Predictors:
        every = list(members.values())
        shared: dict[str, Any] = vars(every[0]) | {
            "features": max((each.features for each in every), key=len),
            "date_formats": {k: v for each in every for k, v in each.date_formats.items()},
            "conventions": sum((each.conventions for each in every), Conventions()),
        }
        return cls(**shared, members=members, targets=targets, by=by)

    @cached_property
    def inputs(self) -> list[str]:
        return self._with_by(name for each in self.members.values() for name in each.inputs)

    @cached_property
    def labels(self) -> list[str]:
        return self._with_by(name for each in self.members.values() for name in each.labels)

    def renamed(self, names: Mapping[str, str]) -> Predictors:
        if all(old == new for old, new in names.items()):
            return self
        return replace(
            self,
            members={key: each.renamed(names) for key, each in self.members.items()},
            date_formats={names[k]: v for k, v in self.date_formats.items() if k in names},
            by=self.by and names.get(self.by, self.by),
        )

    def predict(self, table: Table) -> tuple[Floats, Counter[str], Counter[str]]:
        """A column for each target; the rows with something new, by feature; and the rows that
        lack a model, by group."""
        found = np.full((table.n_rows, len(self.targets)), np.nan)
        table = without_codes(table, self.columns, self.conventions)
        table = with_dates(table, {k: v for k, v in self.date_formats.items() if k in self.inputs})
        unseen, lacking = Counter[str](), Counter[str]()
        for label, rows in self._groups(table):
            own, new = table.rows(rows), Counter[str]()
            for column, target in enumerate(self.targets):
                if (member := self.members.get((target, label))) is None:
                    lacking[label or target] = own.n_rows
                    continue
                outcome = replace(member.outcome, offset=self.outcome.offset)
                alone = replace(member, outcome=outcome, date_formats={}, conventions=Conventions())
                eta, counts = predict_table(alone, own)
                found[rows, column] = outcome.mean(eta)
                new |= counts
            unseen += new
        return found, unseen, lacking

    def _groups(self, table: Table) -> list[tuple[str, Any]]:
        if not (self.by and table.n_rows):
            return [("", slice(0, table.n_rows))] if table.n_rows else []
        found, codes = groups_in(table, self.by)
        members, sizes = by_group(codes)
        labels = [self._synonyms.get(label) or label for label in found]
        return list(zip(labels, np.split(members, np.cumsum(sizes[:-1]))))

    @cached_property
    def _synonyms(self) -> dict[str, str]:
        """As for a level, a text file's lone `NA` and a frame's NaN are one group."""
        known = {group for _, group in self.members} & {NA, MISSING_LABEL}
        if known == {NA} and self.conventions.from_text:
            return {MISSING_LABEL: NA}
        return {NA: MISSING_LABEL} if known == {MISSING_LABEL} else {}

    def _with_by(self, names: Any) -> list[str]:
        return list(dict.fromkeys([*names, *([self.by] if self.by and self.has_by_column else [])]))


class FittedModels:
    """The methods that `Each` shares with the models that `load` has read."""

    _predictors: Predictors
    _unseen: str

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
        given = {"by": by, "offset": offset, "date_format": date_format}
        trained, model = self._predictors.conventions, FittedModel()
        rows, (by, offset, date_format) = open_to_predict(X, trained, [*given], options | given)
        model._predictor, model.unseen = self._with_groups(rows, by), self._unseen
        every: Any
        every, vectors = model._prepared(rows, offset, None, date_format)
        vectors |= {} if every.has_by_column else {every.by: by}
        on_table = partial(_on_table, model._stand_in(), every, not apply.is_in_memory(rows))
        found = apply.map_rows(on_table, rows, every, vectors, partial(_shaped, every.targets))
        return found.rename(columns=dict(enumerate(every.targets))) if is_frame(found) else found

    def _with_groups(self, rows: Any, by: Any) -> Predictors:
        """With the name that the groups have among the rows, or beside them."""
        every = self._predictors
        if every.by is None:
            if by is not None:
                raise ValueError("The models were fitted without groups. Leave by out.")
            return every
        if not isinstance(by, str | None):
            if not apply.is_in_memory(rows):
                raise ValueError("For a path or Dask data, give by as a column's name.")
            return replace(every, has_by_column=False)
        if (name := by or every.by) not in apply.columns_of(rows)[0]:
            advice = Either(" Add it, or pass the groups as by=....", "")
            raise refusal(f"X lacks the column {name!r} of the groups.", advice)
        return replace(every, by=name)

    def _to_json(self) -> dict[str, Any]:
        every = self._predictors
        models = [{"group": g, **predictor_to_json(each)} for (_, g), each in every.members.items()]
        return {"unseen": self._unseen, "targets": every.targets, "by": every.by, "models": models}


class LoadedModels(FittedModels):
    """The models of an `Each` that `load` has read. They predict, and cannot be fitted again."""

    def __init__(self, content: Mapping[str, Any]) -> None:
        found = [(each["group"], predictor_from_json(each)) for each in content["models"]]
        members = {(each.outcome.column, group): each for group, each in found}
        self._predictors = Predictors.of(members, content["targets"], content["by"])
        self._unseen = content["unseen"]
        require_choice("unseen", self._unseen, ["mean", "raise"])

    def __repr__(self) -> str:
        return f"<LoadedModels: {counted(len(self._predictors.members), 'model')}>"


def _on_table(model: FittedModel, every: Predictors, is_quiet: bool, table: Table) -> Floats:
    found, unseen, lacking = every.predict(table)
    model._report_unseen(unseen, is_quiet)
    if lacking and not is_quiet:
        rows = counted(lacking.total() if every.by else table.n_rows, "row")
        names = listed(list(map(shown, lacking)), NAMED_GROUPS)
        warnings.warn(f"There is no model for {names}, so NaN is given for {rows}.", stacklevel=4)
    return _shaped(every.targets, found)


def _shaped(targets: Sequence[str], values: Floats) -> Floats:
    return values.reshape(-1, len(targets)) if len(targets) > 1 else values.ravel()
