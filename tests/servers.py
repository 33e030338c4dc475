"""Processes on loopback for the tests to talk to, and small tables with a known answer."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

PATIENCE = 120  # seconds; reached only when a test fails
NO_PACKAGE = "import sys; sys.modules['daskselect'] = None"

# In a folder with a `.log`, a worker notes each file that it opens. At its fortieth it waits until
# `.gate` is gone. So a test decides what happens in the middle of a pass.
GATED = """
import os, pathlib, time
from daskselect.io.files.listing import File

def gated(file, open_file=File.open):
    path = pathlib.Path(file.path)
    if (log := path.with_name('.log')).exists():
        is_held = log.read_text().count(f'\\t{os.getpid()} ') == 39
        with log.open('a') as lines:
            lines.write(f'\\t{os.getpid()} {path.stem} {is_held:d}\\n')
        while is_held and path.with_name('.gate').exists():
            time.sleep(0.01)
    return open_file(file)

if File.open.__name__ != 'gated':  # Dask runs a preload more than once
    File.open = gated
"""


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.02)
    return value


class Cluster:
    """`dask scheduler`, which cannot import the package, and `dask worker` processes."""

    def __init__(self, folder):
        self.folder, self.processes, self.workers = folder, [], {}
        self.file, self.log = folder / "scheduler.json", folder / "log"

    def __enter__(self):
        self._start("scheduler", NO_PACKAGE, "--port", "0")
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()

    def add_worker(self, preload=GATED):
        options = "--no-nanny", "--nthreads", "1", "--local-directory", self.folder
        process = self._start("worker", preload, *options)
        self.workers[process.pid] = process
        return process.pid

    def kill(self, pid):
        process = self.workers.pop(pid)
        process.kill()
        process.wait()

    def settle(self, client):
        """Wait until the scheduler knows exactly the living workers."""

        def is_settled():
            with suppress(OSError):
                return set(client.run(os.getpid, on_error="ignore").values()) == set(self.workers)

        wait_for(lambda: len(client.nthreads()) == len(self.workers) and is_settled())

    def _start(self, role, preload, *options):
        script = self.folder / f"preload_{len(self.processes)}.py"
        script.write_text(preload)
        command = [sys.executable, "-m", "dask", role, "--scheduler-file", self.file, *options]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with self.log.open("a") as log:
            process = subprocess.Popen([*command, "--preload", script], stdout=log, stderr=log)
        self.processes.append(process)
        return process


def sample(n_rows=200, width=3, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(n_rows, width))).add_prefix("x")
    return frame.assign(y=frame.sum(axis=1) + random.normal(size=n_rows))


def write_parts(frame, folder, n_files, **options):
    folder.mkdir(exist_ok=True)
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), n_files)):
        frame.iloc[rows].to_parquet(folder / f"{number:04}.parquet", index=False, **options)
    return folder


def assert_summarises(products, frame):
    """Compare with statsmodels' fit of `y` on the other columns of the frame."""
    X = pd.get_dummies(frame.drop(columns="y"), drop_first=True, prefix_sep="[").astype(float)
    assert products.n_samples == len(frame)
    names = [name.removesuffix("]") for name in products.column_names]
    assert sorted(names) == sorted(X.columns)
    X, y = X[names].to_numpy(), frame["y"].to_numpy(float)
    assert_allclose(products.xtx, X.T @ X, rtol=1e-10, atol=1e-9)
    factor = products.objective(by_name=products.feature_names).scatter.centred
    slopes = np.linalg.lstsq(factor[:, :-1], factor[:, -1])[0]
    assert_allclose(slopes, sm.OLS(y, sm.add_constant(X)).fit().params[1:], rtol=1e-8)


def assert_same_bits(one, other):
    assert (one.terms, one.settings) == (other.terms, other.settings)
    assert one.parts.keys() == other.parts.keys()
    for part, rows in one.parts.items():
        theirs = other.parts[part]
        for name in ("centred", "log_weight", "counts"):
            assert_array_equal(getattr(rows, name), getattr(theirs, name))
        for means, their_means in zip(rows.means, theirs.means, strict=True):
            for name, value in vars(means).items():
                assert_array_equal(value, getattr(their_means, name))
