"""Choose the reader for some files."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from ..messages import Option, refusal
from ..model.conventions import Conventions
from .base import Reader
from .files.file import File
from .files.parquet import ParquetReader
from .formats import refuse_other_format
from .labelled import SUFFIXES, LabelledReader
from .tables.filters import Filters
from .text import CSV_SUFFIXES, EXCEL_SUFFIXES, CsvReader, ExcelReader, ReadOptions
from .text.compression import COMPRESSED_SUFFIXES


def open_reader(
    files: Sequence[File],
    options: Mapping[str, Any],
    filters: Filters | None = None,
    excluded: Collection[str] | None = None,
    trained: Conventions | None = None,
) -> Reader:
    """The reader for these files, which must all be of one format. Text is read as the rows
    were that a model was `trained` on."""
    formats = {_format_of(file): file for file in files}
    if len(formats) > 1:
        examples = " and ".join(f"{name} ({file.name})" for name, file in formats.items())
        raise ValueError(
            f"The files are of different formats: {examples}. Name those of one format, with a "
            "pattern such as 'folder/*.parquet'."
        )
    known = [field.name for field in fields(ReadOptions)]
    if unknown := [name for name in options if name not in known]:
        raise TypeError(f"scan has no option {unknown[0]!r}. Its reading options are {known}.")
    (kind,) = formats
    if kind in ("CSV", "Excel"):
        given, codes = ReadOptions(**options), trained.na_values if trained else ()
        for name in ["sheet"] if kind == "CSV" else ["delimiter", "encoding"]:
            if getattr(given, name) is not None:
                other = "workbooks" if kind == "CSV" else "CSV files"
                problem = f" applies to {other}, not {files[0].name}."
                raise refusal(Option(name), problem)
        given = replace(given, na_values=(*given.missing_codes, *codes))
        return (CsvReader if kind == "CSV" else ExcelReader)(files, given, trained)
    if foreign := [name for name in options if name != "encoding" or "SAS" not in kind]:
        problem = f" applies to CSV and Excel files, not to {kind}."
        raise refusal(Option(foreign[0]), problem)
    if kind == "Parquet":
        return ParquetReader(files, filters, excluded)
    return LabelledReader(files, kind, options.get("encoding"), excluded)


def _format_of(file: File) -> str:
    stem, suffix = posixpath.splitext(file.name.lower())
    if suffix in EXCEL_SUFFIXES:
        return "Excel"
    if suffix not in CSV_SUFFIXES or ".parq" in file.name.lower()[-16:]:
        return SUFFIXES.get(suffix, "Parquet")  # its error names any other known format
    if suffix in COMPRESSED_SUFFIXES:
        if kind := SUFFIXES.get(posixpath.splitext(stem)[1]):
            raise ValueError(f"{file.name} is a compressed {kind} file. Unpack it first.")
        refuse_other_format(file.name, suffix=posixpath.splitext(stem)[1])
    return "CSV"
