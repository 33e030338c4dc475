"""The least-squares pass: against its floor and Dask, in memory, and with complications."""

import sys
from functools import partial
from typing import Any

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet as pq

from daskselect import OLS, RFE, BackwardElimination, scan

from .. import baselines, variants
from ..bench import Bench
from ..checks import close, finds_truth, same
from ..shapes import MID, TALL, WIDE, as_matrix
from ..timing import Line, Lines, peak_memory, versus


def select(X: Any, y: Any = "y", **options: Any) -> BackwardElimination:
    return BackwardElimination().fit(scan(X, y, progress=False, **options))


def by_hand(folder: Any, blas_threads: int | None = None) -> list[str]:
    return baselines.dask_by_hand(dd.read_parquet(folder), blas_threads)


def against_floor(bench: Bench) -> Lines:
    for shape, goal in ((bench.shape(TALL), 1), (bench.shape(WIDE), 1.1)):
        paths = shape.parquet(bench.root)
        ours, decoded, multiplied = bench.race(
            partial(select, paths[0].parent),
            partial(baselines.decode, paths),
            partial(baselines.multiply, [as_matrix(pq.read_table(path)) for path in paths]),
        )
        floor, check = (
            decoded.seconds + multiplied.seconds,
            finds_truth(ours.answer.selected_, shape),
        )
        yield Line(f"Parquet, {shape.name}", ours.seconds, "the floor", floor, check, goal)


def against_dask(bench: Bench) -> Lines:
    names = "Dask by hand", "the same, 1 BLAS thread a task"
    for shape, goals in ((TALL, (2.5, 2)), (WIDE, (1.5, None))):
        folder = bench.folder(bench.shape(shape))
        ours, *rivals = bench.race(
            partial(select, folder), partial(by_hand, folder), partial(by_hand, folder, 1)
        )
        for name, rival, goal in zip(names, rivals, goals):
            check = same(ours.answer.selected_, rival.answer)
            yield versus(f"Parquet, {shape.name}", ours, name, rival, check, faster=goal)


def dask_frame(bench: Bench) -> Lines:
    def fit(folder: Any) -> list[str]:
        return BackwardElimination().fit(dd.read_parquet(folder), "y").selected_

    for shape, goal in ((TALL, 2), (WIDE, None)):
        folder = bench.folder(bench.shape(shape))
        ours, rival = bench.race(partial(fit, folder), partial(by_hand, folder))
        check = same(ours.answer, rival.answer)
        yield versus(f"Dask frame, {shape.name}", ours, "Dask by hand", rival, check, faster=goal)


def in_memory(bench: Bench) -> Lines:
    frame = pq.read_table(bench.folder(bench.shape(TALL))).to_pandas()
    y = frame.pop("y").to_numpy()
    forms = {
        "C order": np.ascontiguousarray,
        "Fortran order": np.asfortranarray,
        "pandas": pd.DataFrame,
    }
    for form, convert in forms.items():
        X = convert(frame)
        matrix = np.asarray(X)
        ours, product = bench.race(
            partial(BackwardElimination().fit, X, y), partial(np.matmul, matrix.T, matrix)
        )
        check = close(np.trace(ours.answer.products_.xtx), np.trace(product.answer), "X'X")
        yield versus(f"{form}, tall", ours, "`X.T @ X`", product, check, at_most=1)


def memory(bench: Bench) -> Lines:
    folders = {shape.name: bench.folder(bench.shape(shape)) for shape in (MID, WIDE, TALL)}
    quarter, repeated = bench.tenfold()
    folders["tall × 10"] = repeated[0].parent
    code = "import sys, daskselect as ds; ds.BackwardElimination().fit(sys.argv[1], 'y')"
    for name, folder in folders.items():
        yield peak_memory(name, [sys.executable, "-c", code, folder], 1.5)
    once, tenfold = bench.race(
        partial(scan, folders["tall"], "y"), partial(scan, folders["tall × 10"], "y"), rounds=2
    )
    r2 = (OLS().fit(each).results_.rsquared for each in (tenfold.answer, scan(quarter, "y")))
    rows = same(tenfold.answer.n_samples, 10 * once.answer.n_samples, "row count")
    check = f"{rows}; {close(*r2)}"
    yield Line("tall × 10", tenfold.seconds, "10 × tall", 10 * once.seconds, check, 1.1)


def complications(bench: Bench) -> Lines:
    shape = bench.half_of_tall()
    paths = bench.shape(TALL).parquet(bench.root, variants.extended)[: shape.n_files]
    plain = partial(select, paths, columns=shape.features)
    holed = partial(select, shape.parquet(bench.root, variants.with_holes))
    cases = {
        "5 folds": (partial(plain, cv=5), 1.5),
        "weights": (partial(plain, sample_weight="w"), 1.5),
        "1% of rows incomplete, dropped": (partial(holed, missing="drop"), 1.5),
        "the same, with indicators": (partial(holed, missing="indicator"), 2),
        "3 aliased columns": (partial(plain, columns=shape.features + variants.ALIASES), 1.5),
        "sorted by a category": (partial(plain, columns=[*shape.features, "region"]), 1.5),
    }
    base, *others = bench.race(plain, *(run for run, _ in cases.values()))
    for (case, (_, goal)), timed in zip(cases.items(), others):
        top = RFE(shape.n_true).fit(timed.answer.products_.select(shape.features)).selected_
        yield versus(case, timed, "the plain pass", base, finds_truth(top, shape), at_most=goal)


def csv(bench: Bench) -> Lines:
    path = bench.csv()
    ours, parsed, rival, other = bench.race(
        partial(select, path),
        lambda: len(pyarrow.csv.read_csv(path)),
        lambda: baselines.dask_by_hand(dd.read_csv(path)),
        lambda: select(duckdb.read_csv(str(path))),
    )
    work = f"{path.stat().st_size / 1e9:.1f} GB CSV"
    check = same(ours.answer.products_.n_samples, parsed.answer, "row count")
    yield versus(work, ours, "Arrow's parse", parsed, check, at_most=1)
    check = same(ours.answer.selected_, rival.answer)
    yield versus(work, ours, "`dd.read_csv` by hand", rival, check)
    check = same(ours.answer.selected_, other.answer.selected_)
    yield versus(work, ours, "with DuckDB as the reader", other, check)
