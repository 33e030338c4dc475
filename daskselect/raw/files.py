"""`Files`: look at raw files before a fit, and write results beside them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from os import PathLike, fspath
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from ..estimators.problem import without_constant_parts
from ..estimators.saving import load
from ..io import export, survey
from ..io.base import Request
from ..io.files.listing import find_files
from ..io.files.storage import Path
from ..io.readers import open_reader
from ..io.tables.filters import Filters
from ..messages import Either, counted, find_names, refusal, without_credentials
from ..model.products import CrossProducts
from ..passes.dataset import Dataset
from ..passes.planning import known_names
from ..passes.sources.readers import ReaderSource
from ..report.notes import about_data
from . import advice
from .predictions import without_fitting_advice, write_predictions


class Description(NamedTuple):
    headline: str
    column_notes: list[str]
    row_notes: list[str]


class Files:
    """Files of rows, or saved summaries: what they hold, and results to write from them.

    It gives Python what the `daskselect` command does with files. Making one only lists them.

    Parameters
    ----------
    path : str, path or list of them
        A file, glob, folder or URL.
    storage_options : dict, optional
        Passed to the fsspec file system of every URL, read or written.
    **read_options
        For CSV and Excel files, as for `Dataset`.

    Attributes
    ----------
    columns : dict
        What each column holds, such as "numbers" or "text". Of summaries, each is a "feature".
    are_summaries : bool
        Whether `save` wrote them.

    Examples
    --------
    >>> import daskselect as ds, pandas as pd
    >>> houses = {"ref": list("abcd"), "area": [50, 60, 80, 90], "price": [110, 120, 170, 180]}
    >>> pd.DataFrame(houses).to_csv("memory://houses.csv", index=False)
    >>> files = ds.Files("memory://houses.csv")
    >>> files.unusable()
    {'ref': 'id-like text'}
    >>> ds.save(ds.OLS().fit(files.dataset("price", exclude=["ref"])), "memory://price.json")
    >>> files.predict("memory://price.json", "memory://scored.csv", carry=["ref"])
    "predictions of 'price' for 4 rows"
    """

    def __init__(
        self,
        path: Path | Sequence[Path],
        *,
        storage_options: Mapping[str, Any] | None = None,
        **read_options: Any,
    ) -> None:
        paths = [path] if isinstance(path, str | PathLike) else path
        self._paths = [fspath(each) for each in paths]
        self._files = find_files(self._paths, storage_options)
        self._storage_options, self._read_options = storage_options, read_options

    @cached_property
    def are_summaries(self) -> bool:
        # Only the ends are looked at. A stray file between them is refused when it is read.
        ends = {survey.is_summary(file): file for file in {self._files[0], self._files[-1]}}
        if len(ends) > 1:
            raise ValueError(
                f"{ends[True].name} is a saved summary, but {ends[False].name} is not. Make a "
                "summary of that too with 'daskselect scan', or name only files of rows."
            )
        return True in ends

    @cached_property
    def columns(self) -> dict[str, str]:
        if self.are_summaries:
            return {name: "feature" for each in self._summaries for name in each.feature_names}
        return {name: kind.value for name, kind in self._source.kinds.items()}

    def unusable(self, columns: Sequence[str] | None = None) -> dict[str, str]:
        """Find the columns that their start shows to be no features, such as ids and dates.

        Parameters
        ----------
        columns : list of str, optional
            By default, all.

        Returns
        -------
        dict
            What each such column holds.
        """
        names = known_names(self.columns if columns is None else columns, self.columns, "columns")
        return survey.unfit_columns(self._source.reader, names)

    def is_yes_no(self, column: str) -> bool:
        """Whether a column is text whose start has two labels at most.

        Parameters
        ----------
        column : str

        Returns
        -------
        bool
        """
        find_names(column, list(self.columns), "column")
        return survey.is_yes_no(self._source.reader, column)

    def dataset(self, y: str | Sequence[str], same_columns: bool = True, **options: Any) -> Dataset:
        """A `Dataset` of the files.

        Parameters
        ----------
        y : str or list of str
            The target, or several.
        same_columns : bool
            Refuse a file with a column that the first one lacks.
        **options
            As for `Dataset`. In `filters` and `holdout`, a value given as text is read as the kind
            that its column holds.

        Returns
        -------
        Dataset
        """
        roles = "categorical", "absorb", "groups", "clusters", "by"
        labels = {
            name for role in roles for name in known_names(options.get(role), self.columns, role)
        }
        for option in "filters", "holdout":
            if isinstance(tests := options.get(option), list):
                options[option] = [self._typed(test, labels, option) for test in tests]
        source = self._source
        filters = Filters.parse(options.get("filters"), date_format=options.get("date_format"))
        if not source.is_text and (filters or same_columns):  # other readers use these as they go
            source = self._open(filters=filters, excluded=() if same_columns else None)
        return Dataset(source, y, **options)

    def summary(
        self, columns: Collection[str] | None = None, exclude: Collection[str] = ()
    ) -> CrossProducts:
        """Add up the saved summaries.

        Parameters
        ----------
        columns, exclude : list of str, optional
            The features to keep, with their parents; and those to leave out.

        Returns
        -------
        CrossProducts
        """
        if not self.are_summaries:
            raise ValueError("These files hold rows, not summaries. Use dataset(y).scan().")
        terms = {term.name: term for each in self._summaries for term in each.terms}
        asked = known_names(terms if columns is None else columns, terms, "columns")
        wanted = {name for each in asked for name in (each, *terms[each].parents)}
        unwanted = {*(terms.keys() - wanted), *known_names(exclude, terms, "exclude")}
        first, *others = (s.drop(unwanted.intersection(s.feature_names)) for s in self._summaries)
        return sum(others, first)

    def describe(
        self,
        products: CrossProducts,
        left_out: Mapping[str, str] | None = None,
        family: str | None = None,
        needs_most_rows: bool = False,
    ) -> Description:
        """Say what was read from these files.

        Parameters
        ----------
        products : CrossProducts
            Their summary.
        left_out : dict, optional
            From `unusable`.
        family : str, optional
            That of any model to be fitted.
        needs_most_rows : bool
            Raise if over half of the rows were dropped.

        Returns
        -------
        Description
            With a `headline`, `column_notes` and `row_notes`.
        """
        if needs_most_rows:
            advice.require_most_rows(products)
        products, constant = without_constant_parts(products) if family else (products, [])
        first, *others = self._files
        origin = counted(len(self._files), "file") if others else first.name.rpartition("/")[2]
        notes = advice.about_columns(products, left_out or {}, family in (None, "gaussian"))
        headline = advice.headline(origin, products)
        return Description(headline, notes + constant, about_data(products, aliased=()))

    def check_outputs(self, paths: Sequence[Path], table: Path | None = None) -> None:
        """Refuse outputs that are inputs, each other, or unwritable, ahead of long work.

        Parameters
        ----------
        paths : list of paths
        table : path, optional
            One more, for `write` or `predict`, which must not join the inputs either.
        """
        outputs = [fspath(each) for each in (table, *paths) if each]
        export.check_outputs(outputs, self._files, self._storage_options)
        if table:
            export.delimiter_for(table)
            export.check_apart(fspath(table), self._paths, self._storage_options)

    def write(
        self, content: Sequence[str] | pd.DataFrame, path: Path, labels: Collection[str] = ()
    ) -> str:
        """Write a table as Parquet or CSV.

        Parameters
        ----------
        content : list of str or pandas.DataFrame
            Columns of the files, of which every row is streamed; or a frame.
        path : str or path
        labels : list of str
            Columns whose numbers keep their digits as written.

        Returns
        -------
        str
            The table's size, in words.
        """
        self.check_outputs([], path)
        place = fspath(path), self._options_for(path)
        if isinstance(content, pd.DataFrame):
            n_rows = export.write_tables(
                [pa.Table.from_pandas(content, preserve_index=False)], *place
            )
        else:
            content = known_names(content, self.columns, "content")
            n_rows = export.write_columns(self._source.reader, Request(content, labels), *place)
        return f"{counted(n_rows, 'row')} and {counted(len(list(content)), 'column')}"

    def predict(
        self,
        model: Path,
        path: Path,
        carry: Sequence[str] | Callable[[list[str]], Sequence[str]] = (),
        **options: Any,
    ) -> str:
        """Stream a saved model's predictions to Parquet or CSV. Warnings count irregular rows.

        Parameters
        ----------
        model, path : str or path
            The model's file, and the output.
        carry : list of str or callable
            Columns to copy beside the predictions, or a function that picks them from all.
        **options
            `offset`, `exposure`, `date_format` and `progress`.

        Returns
        -------
        str
            What was written.
        """
        loaded = load(model, storage_options=self._options_for(model))
        if isinstance(loaded, CrossProducts):
            problem = (
                f"{without_credentials(fspath(model))} is a summary, not a model. Save one with "
            )
            how = Either("save(estimator, path).", "'daskselect select --save-model'.")
            raise refusal(problem, how)
        self.check_outputs([], path)
        place = fspath(path), self._options_for(path)
        export.check_outputs(place[:1], find_files(model, self._options_for(model)), place[1])
        predictor = loaded._fitted()
        with without_fitting_advice():
            source = self._open(trained=predictor.conventions)
            carry = carry(list(source.kinds)) if callable(carry) else carry
            carried = known_names(carry, source.kinds, "carry")
            return write_predictions(predictor, loaded.unseen, source, carried, *place, **options)

    @cached_property
    def _source(self) -> ReaderSource:
        if self.are_summaries:
            raise ValueError("These files are saved summaries, which hold no rows. Use summary().")
        return self._open()

    @cached_property
    def _summaries(self) -> list[CrossProducts]:
        urls = ((file.fs.unstrip_protocol(file.path), file.fs) for file in self._files)
        return [load(url, storage_options=fs.storage_options) for url, fs in urls]

    def _open(self, **how: Any) -> ReaderSource:
        return ReaderSource(open_reader(self._files, self._read_options, **how))

    def _options_for(self, path: Path) -> Mapping[str, Any] | None:
        return self._storage_options if "://" in fspath(path) else None

    def _typed(self, test: Any, labels: Collection[str], option: str) -> Any:
        match test:
            case (str(name), str(sign), str(text)) if name in self.columns:
                reader = self._source.reader
                return survey.condition_on(reader, name, sign, text, name in labels, option)
        return test
