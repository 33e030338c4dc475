import os
import signal
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
import statsmodels.api as sm
from distributed import Client
from servers import (
    NO_PACKAGE,
    PATIENCE,
    Cluster,
    assert_same_bits,
    assert_summarises,
    sample,
    wait_for,
    write_parts,
)

from daskselect import OLS, BackwardElimination, Dataset, scan
from daskselect.passes.running import cluster as cluster_module, progress, schedule
from daskselect.passes.running.tasks import Tasks

FRAME = sample(4000).assign(town=list("abcd") * 1000)
N_FILES = 320  # 13 tasks, so that a worker finishes one and is held in its second


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    while len(cluster.workers) < 2:
        cluster.add_worker()
    with Client(scheduler_file=str(cluster.file), timeout=PATIENCE) as client:
        cluster.settle(client)
        yield client


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_parts(FRAME, tmp_path_factory.mktemp("files"), N_FILES)


@pytest.fixture(scope="module")
def on_threads(files):
    with dask.config.set(scheduler="threads"):
        return scan(files, "y", cv=3)


class Gate:
    """Holds a pass over `files` in its middle. Work started here runs in the background."""

    def __init__(self, files, pool):
        self.log, self.file, self.start = files / ".log", files / ".gate", pool.submit
        self.log.write_text("")
        self.file.touch()

    def opened(self):
        return [tuple(map(int, line.split())) for line in self.log.read_text().splitlines()]

    def holding(self):
        return {pid for pid, _, is_held in self.opened() if is_held}

    def open(self):
        self.file.unlink(missing_ok=True)


@pytest.fixture
def gate(files, client):
    with ThreadPoolExecutor() as pool:
        gate = Gate(files, pool)
        yield gate
        gate.open()


def n_tasks(client):
    return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))


def test_a_cluster_gives_the_bits_of_threads_and_reads_each_file_once(gate, files, on_threads):
    gate.open()
    assert_same_bits(scan(files, "y", cv=3), on_threads)
    assert sorted(number for _, number, _ in gate.opened()) == list(range(N_FILES))
    assert_summarises(on_threads, FRAME)


def test_workers_join_and_die_in_the_middle_of_a_pass(cluster, gate, files, on_threads):
    result = gate.start(scan, files, "y", cv=3)
    wait_for(lambda: len(gate.holding()) == 2)
    victim = gate.opened()[0][0]  # it has finished work to lose
    joiner = cluster.add_worker()
    wait_for(lambda: joiner in gate.holding())
    cluster.kill(victim)
    gate.open()
    assert_same_bits(result.result(PATIENCE), on_threads)
    assert len(gate.opened()) > N_FILES


def test_a_worker_dies_in_a_later_pass_of_a_logistic_search(cluster, client, tmp_path, monkeypatch):
    monkeypatch.setattr("daskselect.passes.sample.SAMPLE_ROWS", 1000)  # or the rows would be held
    files = write_parts(FRAME.assign(y=FRAME.y > FRAME.y.median()), tmp_path, N_FILES)
    data, fit = Dataset(files, "y"), lambda: BackwardElimination(family="binomial").fit(data)
    with ThreadPoolExecutor() as pool:
        (gate := Gate(files, pool)).open()
        undisturbed, n_reads = fit(), len(gate.opened())
        later_gates = []
        data.review = lambda first_pass: later_gates.append(Gate(files, pool))
        result = gate.start(fit)
        try:
            wait_for(lambda: later_gates and len(gate.holding()) == 2)
            cluster.kill(gate.opened()[0][0])
        finally:
            gate.open()
        disturbed = result.result(PATIENCE)
    assert len(gate.opened()) > n_reads - N_FILES > N_FILES  # some were read again
    assert disturbed.path_.equals(undisturbed.path_)
    assert disturbed.results_.params.equals(undisturbed.results_.params)


def test_two_fits_at_once(client, gate, files, on_threads):
    first = gate.start(scan, files, "y", cv=3)
    wait_for(gate.holding)
    before = n_tasks(client)
    second = gate.start(scan, files, "y", cv=3)
    wait_for(lambda: n_tasks(client) > before)
    gate.open()
    assert_same_bits(first.result(PATIENCE), on_threads)
    assert_same_bits(second.result(PATIENCE), on_threads)


def test_dask_collections_are_summarised_on_the_workers(client):
    frame = dd.from_pandas(FRAME, npartitions=5).persist()
    assert_summarises(scan(frame.drop(columns="y"), frame.y), FRAME)
    numbers = FRAME.drop(columns="town")
    X = da.from_array(numbers.to_numpy()[:, :3], chunks=(700, 2))
    assert_summarises(scan(X, numbers.y.to_numpy()), numbers)


def test_estimators_use_the_cluster(client):
    rows = FRAME.drop(columns="town").assign(junk=np.cos(np.arange(len(FRAME))))
    frame = dd.from_pandas(rows, npartitions=3).persist()  # only the cluster can read this
    X, expected = frame.drop(columns="y"), sm.OLS(rows.y, sm.add_constant(rows.drop(columns="y")))
    errors = OLS(cov_type="HC1").fit(X, frame.y).results_.bse
    np.testing.assert_allclose(errors, expected.fit(cov_type="HC1").bse, rtol=1e-9)
    chosen = BackwardElimination().fit(X, frame.y).transform(X).compute()
    assert chosen.equals(rows[["x0", "x1", "x2"]])


def test_only_one_summary_reaches_the_client(client, files, monkeypatch):
    received, gather = [], client.gather
    monkeypatch.setattr(client, "gather", lambda f: received.extend(gather(f)) or received)
    scan(files, "y", cv=3)
    (total,) = received
    assert [each.scatter.centred.shape for each in total.result.values()] == [(8, 8)] * 3
    assert sys.getsizeof(total) >= 3 * 8 * 8 * 8


def test_few_wide_results_wait_in_memory_even_with_a_bar(client):
    def watch(dask_scheduler):
        from distributed import SchedulerPlugin

        class Watch(SchedulerPlugin):
            held, most = set(), 0

            def transition(self, key, start, finish, *args, **kwargs):
                if finish == "memory" and dask_scheduler.tasks[key].nbytes > 10**6:
                    self.held.add(key)
                else:
                    self.held.discard(key)
                self.most = max(self.most, len(self.held))

        dask_scheduler.add_plugin(Watch(), name="watch")

    client.run_on_scheduler(watch)
    X = da.random.default_rng(0).random((128 * 260, 502), chunks=(260, -1))
    assert scan(X[:, 1:], X[:, 0], progress=True).n_samples == len(X)
    most = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.plugins["watch"].most)
    client.unregister_scheduler_plugin("watch")
    assert 2 <= most <= 32


def test_large_shared_data_travels_once_and_outlives_its_worker(cluster, client, gate):
    def look_up(table, log, closed, position):
        import time

        with log.open("a") as file:
            file.write(f"{os.getpid()} 0 1\n")
        while closed.exists():
            time.sleep(0.01)
        return table[position]

    function = partial(look_up, np.arange(2_000_000.0), gate.log, gate.file)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Sending large graph")
        result = gate.start(schedule.task_map, function, range(20))
        wait_for(lambda: result.done() or len(gate.holding()) == 2)
    assert n_tasks(client) == 21
    for pid in list(cluster.workers):
        cluster.kill(pid)
    cluster.add_worker()
    cluster.add_worker()
    gate.open()
    assert result.result(PATIENCE) == list(range(20))


def test_ctrl_c_cancels_the_work(cluster, client, gate, files):
    script = f"""
import signal, sys, daskselect, distributed
signal.signal(signal.SIGINT, signal.default_int_handler)
client = distributed.Client(scheduler_file={str(cluster.file)!r})
try:
    daskselect.scan({str(files)!r}, "y", progress=True)
except KeyboardInterrupt as error:
    print("interrupted", flush=True)
    sys.stdin.read()  # as in a notebook, the client and the traceback live on
"""
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as user:
        try:
            wait_for(lambda: len(gate.holding()) == 2)
            user.send_signal(signal.SIGINT)
            assert user.stdout.readline() == "interrupted\n"
            wait_for(lambda: n_tasks(client) == 0)
            gate.open()
            wait_for(
                lambda: (
                    not any(client.run(lambda dask_worker: len(dask_worker.state.tasks)).values())
                )
            )
            assert len(gate.opened()) < N_FILES / 2
        finally:
            user.kill()


def test_the_bar_follows_the_cluster(gate, files, monkeypatch):
    counts, count_done = [], cluster_module._count_done
    monkeypatch.setattr(progress, "REFRESH", 0.01)
    monkeypatch.setattr(
        cluster_module, "_count_done", lambda *a: counts.append(count_done(*a)) or counts[-1]
    )
    result = gate.start(scan, files, "y", progress=True)
    wait_for(lambda: len(gate.holding()) == 2 and counts[-1:] == [2])
    gate.open()
    result.result(PATIENCE)


def test_a_worker_that_joins_late_without_the_package(cluster, client, gate, files):
    result = gate.start(scan, files, "y")
    wait_for(lambda: len(gate.holding()) == 2)
    bare = cluster.add_worker(NO_PACKAGE)
    try:
        with pytest.raises(ImportError, match=r"does not have daskselect.*pip install"):
            result.result(PATIENCE)
        frame = dd.from_pandas(FRAME, npartitions=40)
        for source in (frame, frame.drop(columns="town").to_dask_array()):
            with pytest.raises(ImportError, match="does not have daskselect"):
                gate.start(scan, source, "y" if source is frame else "x3").result(PATIENCE)
    finally:
        cluster.kill(bare)


def test_workers_of_another_version(client, files, monkeypatch):
    monkeypatch.setattr("daskselect.__version__", "99.0")
    for work in (partial(scan, files, "y"), partial(schedule.task_map, abs, [1])):
        with pytest.raises(ImportError, match=r"has daskselect \d.*the client has 99\.0"):
            work()


def test_a_path_that_only_the_client_sees(client):
    FRAME.to_parquet("memory://private/a.parquet")
    with pytest.raises(FileNotFoundError, match=r"a\.parquet is visible to the client but not on"):
        scan("memory://private", "y")


def test_errors_arrive_as_themselves_and_leave_no_work(client, tmp_path):
    (write_parts(FRAME, tmp_path, 60) / "0041.parquet").write_bytes(b"PAR1")
    with pytest.raises(ValueError, match=r"0041\.parquet cannot be read as Parquet") as error:
        scan(tmp_path, "y")
    assert error.type is ValueError
    with pytest.raises(ZeroDivisionError):
        schedule.task_map(lambda n: 1 / n, [1, 0])
    wait_for(lambda: n_tasks(client) == 0)


def test_a_scan_inside_a_task_does_not_wait_for_its_own_cluster(client, files, on_threads):
    def inside():
        from daskselect import scan

        return scan(files, "y", cv=3)

    for future in [client.submit(inside, pure=False) for _ in range(2)]:
        assert_same_bits(future.result(PATIENCE), on_threads)


def test_the_scheduler_setting_decides_whether_the_client_is_used(client):
    class Custom:
        def get(self, graph, keys, **options):
            return dask.get(graph, keys, **options)

    for setting in ("distributed", "dask.distributed", client, client.get):
        with dask.config.set(scheduler=setting):
            assert schedule.active_client() is client
            assert schedule.task_map(lambda _: os.getpid(), [0]) != [os.getpid()]
    with ThreadPoolExecutor(1) as pool:
        for setting in ("sync", "threads", pool, Custom().get):
            with dask.config.set(scheduler=setting):
                assert schedule.active_client() is None
                assert schedule.task_map(lambda _: os.getpid(), [0]) == [os.getpid()]
                assert schedule.run(Tasks({"a": 1}, ["a"]), max_threads=1, progress=True) == [1]


def test_the_multiprocessing_scheduler(files, on_threads):
    with dask.config.set(scheduler="processes", num_workers=1):
        assert_same_bits(scan(files, "y", cv=3, progress=True), on_threads)
