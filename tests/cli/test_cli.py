import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import zipfile
from dataclasses import fields
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import daskselect
from daskselect.cli import cluster
from daskselect.cli.methods import METHODS
from daskselect.cli.options import TUNING
from daskselect.cli.wording import with_flags
from daskselect.io import export
from daskselect.io.text.csv_reader import CsvReader
from daskselect.messages import Either, Message, Option
from daskselect.search.elbow import RULES
from daskselect.search.rfe import IMPORTANCES

COMMAND = [sys.executable, "-m", "daskselect"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """`t.csv` in the working folder, where y follows from a, b and town."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(120, 4)), columns=["a", "noise", "b", "hum"])
    frame["town"] = random.choice(["east", "north", "west"], 120)
    truth = 2 * frame.a - 1.5 * frame.b + 3 * (frame.town == "north")
    frame["y"] = truth + random.normal(size=120) / 2
    frame.to_csv("t.csv", index=False)
    return frame


def assert_fits(found, frame, weights=1.0):
    X = pd.get_dummies(frame[found["selected"]], drop_first=True, prefix_sep="[").astype(float)
    fit = sm.WLS(frame.y, sm.add_constant(X), weights).fit()
    coefficients = {name.removesuffix("]"): v for name, v in found["coefficients"].items()}
    assert coefficients == pytest.approx(fit.params.rename(lambda n: n.removesuffix("]")).to_dict())
    assert found["n_samples"] == len(frame)
    assert_allclose([found["r2"], found["adj_r2"]], [fit.rsquared, fit.rsquared_adj], rtol=1e-10)


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--criterion bic",
        "-m forward --alpha 0.01",
        "-m stepwise --start full --alpha-enter 0.01 --alpha-remove 0.01",
        "-m rfe --n-features 3",
        "-m rfe --cv 4 --rule one_se",
        "-m elbow --cv 5",
        "-m best-subset",
        "-m lasso --alpha 0.2",
    ],
)
def test_every_method_finds_the_true_model(answer, table, flags):
    found = answer(f"select t.csv --target y {flags}")
    assert found["selected"] == ["a", "b", "town"]
    assert_fits(found, table)
    assert (found["path"][0]["action"], found["path"][0]["p_value"]) == ("start", None)


def test_the_flags_match_the_selectors():
    for method in METHODS.values():
        names = [method.selector, "RFECV"] if method.selector == "RFE" else [method.selector]
        selectors = [getattr(daskselect, name)() for name in names]
        own = {key for each in selectors for key in each.get_params()}
        assert set(method.keywords) - {"clusters"} <= own
        if method.criteria:
            (allowed,) = (each for each in fields(selectors[0]) if each.name == "criterion")
            assert set(method.criteria) == set(re.findall(r"'(\w+)'", allowed.metadata["expected"]))
    choices = {option.name: getattr(option.type, "choices", None) for option in TUNING}
    assert (choices["rule"], choices["importance"]) == (RULES, IMPORTANCES)


def test_tables_go_to_stdout_and_notes_to_stderr(run):
    status, out, err = run("select t.csv -t y")
    assert status == 0
    parts = "Read t.csv: 120 rows, 5 features", "drop   noise", "Selected 3 of 5", "town[north]"
    places = [out.index(part) for part in parts]
    assert places == sorted(places)
    assert "too small" in err and "--holdout" in err and "too small" not in out


def test_a_warning_is_one_plain_note(run, table):
    table.assign(y=table.a + table.b).to_csv("exact.csv", index=False)
    _, out, err = run("select exact.csv -t y --json")
    assert json.loads(out, parse_constant=pytest.fail)["selected"] == ["a", "b"]
    assert err.count("Note: The fit is perfect") == 1 and "Warning" not in err


def test_rows_can_be_filtered_weighted_and_held_out(answer, table):
    table = table.assign(w=np.arange(120) % 3 + 1, day=pd.date_range("2020-01-01", periods=120))
    table.to_parquet("t.parquet")
    tests = "--filter 'day >= 2020-01-11' --filter town!=west --filter 'w<2.5'"
    kept = table[10:].query("town != 'west' and w < 2.5")
    assert_fits(answer(f"select t.parquet -t y --sample-weight w {tests}"), kept, kept.w)
    held = answer("select t.csv -t y --holdout 0.25")
    assert (held["n_samples"], held["n_holdout"]) == (90, 30) and held["holdout_r2"] > 0.9


def test_intercept_and_interactions(answer, table):
    found = answer("select t.csv -t y --columns a,b --no-intercept --interactions a:b --keep a:b")
    fit = sm.OLS(table.y, table[["a", "b"]].assign(**{"a:b": table.a * table.b})).fit()
    assert found["coefficients"] == pytest.approx(fit.params.to_dict())


@pytest.fixture
def raw(table):
    extras = {
        "day": pd.date_range("2020-01-01", periods=120).strftime("%m/%d/%Y"),
        "clock": [f"{n % 24}:30" for n in range(120)],
        "name": [f"n{n % 70}" for n in range(120)],
        "rare": ["x", "y", "z"] + [None] * 117,
    }
    table.assign(**extras).to_csv("raw.csv")


def test_dates_ids_and_the_index_are_left_out(run, raw, tmp_path):
    _, out, err = run("select raw.csv -t y --json --report r.html")
    assert json.loads(out)["features"] == ["a", "noise", "b", "hum", "town", "rare"]
    html = (tmp_path / "r.html").read_text(encoding="utf-8")
    for reason, name in [("dates or times", "day"), ("id-like text", "name"), ("a row", "Unn")]:
        assert any(reason in line and name in line for line in err.splitlines())
        assert reason in html


@pytest.mark.parametrize("flag", ["--columns a --columns", "--categorical", "--keep"])
@pytest.mark.parametrize("name", ["name", "Unnamed: 0"])
def test_a_named_column_is_never_left_out(answer, raw, flag, name):
    assert name in answer(f"select raw.csv -t y -m forward {flag}", name)["features"]


def test_a_nameless_measurement_stays(answer, table):
    table.rename(columns={"b": ""}).to_csv("t.csv", index=False)
    assert answer("select t.csv -t y")["selected"] == ["a", "Unnamed: 2", "town"]


def test_parquet_indexes_and_lists_are_left_out(answer, table):
    table.assign(tags=[[1]] * 120).set_index(table.a.rename("key")).to_parquet("t.parquet")
    assert answer("select t.parquet -t y")["left_out"].keys() == {"key", "tags"}


def test_empty_columns_and_ticket_numbers_are_left_out(answer, table):
    tickets = [n if n % 4 else f"A/{n}" for n in range(120)]
    table.assign(flags=None, ticket=tickets).to_csv("t.csv", index=False)
    assert answer("select t.csv -t y")["left_out"] == {"flags": "empty", "ticket": "id-like text"}


def test_numbers_saved_as_text_are_not_taken_for_ids(refusal, table):
    table.assign(a=["oops", *map(str, table.a[1:])]).to_parquet("t.parquet")
    message = refusal("select t.parquet -t y")
    assert "'oops'" in message and "--categorical a" in message and "to_numeric" not in message


def test_the_table_is_opened_once_and_its_numbers_read_once(answer, raw, monkeypatch):
    requests, partitions = [], CsvReader.partitions

    def noted(reader, request):
        requests.append((reader, request.columns))
        return partitions(reader, request)

    monkeypatch.setattr(CsvReader, "partitions", noted)
    answer("select raw.csv -t y -m elbow --cv 3")
    assert len({reader for reader, _ in requests}) == 1
    assert sum("a" in columns for _, columns in requests) == 2  # its start, in case it is empty
    assert sum("y" in columns for _, columns in requests) == 1


def test_a_file_without_names_needs_a_flag(answer, refusal, table):
    table.to_csv("bare.csv", index=False, header=False)
    assert "say so with --no-header. " in refusal("select bare.csv -t x5")
    assert answer("select bare.csv -t x5 --no-header")["selected"] == ["x0", "x2", "x4"]


def test_up_to_half_of_the_rows_are_dropped(run, answer, refusal, table):
    table.assign(hum=table.hum.mask(table.index < 60, -200)).to_csv("half.csv", index=False)
    _, out, err = run("select half.csv -t y --na-values -200 --json")
    assert_fits(json.loads(out), table[60:])
    assert err.count("Dropped 60 rows") == 1 and "'hum' (60)" in err
    assert "--missing drop" in refusal("select half.csv -t y --na-values -200 --missing raise")

    gaps = {"hum": table.hum.mask(table.index < 40), "noise": table.noise.mask(table.index > 98)}
    table.assign(**gaps).to_csv("most.csv", index=False)
    message = refusal("select most.csv -t y")
    assert "61 of 120 rows" in message and "with --exclude hum, or" in message
    assert "--missing indicator" in message and "--missing indicator" in err
    assert answer("select most.csv -t y --exclude hum")["n_samples"] == 99
    assert answer("select most.csv -t y --missing drop")["n_samples"] == 59


def test_names_stay_as_typed(run, answer, table):
    names = {"a": "size, m2", "b": "[red]<b>$x$\x1b[2J", "noise": "p (a,b)", "hum": "min_gain"}
    table.assign(hum=1.0).rename(columns=names).to_parquet("t.parquet")
    found = answer("select t.parquet -t y --exclude 'p (a,b), town' --keep 'size, m2'")
    assert found["features"] == ["size, m2", names["b"], "min_gain"]
    _, out, err = run("select t.parquet -t y")
    assert r"[red]<b>$x$\x1b[2J" in out and "\x1b" not in out
    assert ": min_gain." in err


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", "--target. The columns are 'a', 'noise'"),
        ("-t yy", "--target: there is no column named 'yy'. Did you mean 'y'?"),
        ("-t town", "--target must hold numbers"),
        ("-t y -x a,noize", "--exclude: there is no column named 'noize'. Did you mean 'noise'?"),
        ("-t y --keep a -x a", "both --keep and --exclude"),
        ("-t y --columns y", "No column is left"),
        ("-t y --categorical y", "both --target and --categorical"),
        ("-t y --alpha nan", "--alpha must be"),
        ("-t y --decimal x", "Error: --decimal must be"),
        ("-t y --filter a", "--filter must be"),
        ("-t y --filter a>b", "--filter cannot compare"),
        ("-t y --categorical a --filter a>b", "--filter cannot compare"),
        ("-t y --interactions a", "--interactions must be"),
        ("-t y -m stepwise --alpha-enter 0.5", "--alpha-enter (0.5) must not exceed --alpha-rem"),
        ("-t y -m elbow --alpha 0.1", "--alpha does not apply to --method elbow"),
        ("-t y -m best-subset --cv 3", "--cv does not apply"),
        ("-t y --cv 3", "only with --criterion cv"),
        ("-t y --criterion aic --alpha 0.1", "--alpha is about p-values"),
        ("-t y -m lasso --criterion cp", "one of bic, aic, cv"),
        ("-t y -m lasso --criterion aic --alpha 1", "Give one"),
        ("-t y -m rfe --cv 3 --n-features 2", "Give one"),
        ("-t y -m rfe --rule best", "only with --cv"),
        ("-t y -m elbow --rule knee --fraction 0.9", "only to --rule plateau"),
        ("-t y --groups town", "only with --cv or --holdout"),
        ("-t y --weight-kind frequency", "only with --sample-weight"),
        ("-t y --storage-option anon=true", "only to URLs"),
        ("-t y --scheduler ''", "a host and a port"),
        ("-t y --scheduler none://127.0.0.1:65536", "a host and a port"),
        ("-t y --output new.xlsx", ".parquet, .csv or .tsv"),
        ("-t y ''", "The path is empty"),
        ("-t y absent.csv", "No file matches"),
        ("-t y --tagret y", "--target"),
    ],
)
def test_a_mistake_is_one_message(refusal, flags, expected):
    assert expected in refusal(f"select t.csv {flags}")


def test_a_copy_of_the_target_names_the_flag(run, table):
    table.assign(twin=table.y).to_csv("t.csv", index=False)
    assert "is the target itself. Leave it out with --exclude twin." in run("select t.csv -t y").err


@pytest.mark.parametrize(
    ("part", "typed"),
    [
        (Option("decimal", ","), "--decimal ,"),
        (Option("exclude", ["a (b)", "c"]), "--exclude 'a (b)' --exclude c"),
        (Option("columns", ...), "--columns"),
        (Option("no_header", True), "--no-header"),
        (Option("skip_rows", 0), "--skip-rows 0"),
        (Option("y"), "--target"),
        (Option("splines", {"age": [1.0, 2.5, 9.0]}), "--splines age=1.0:2.5:9.0"),
        (Either("select()", Option("columns")), "--columns"),
        ("'sample_weight' in /data/cv=5/min_gain", "'sample_weight' in /data/cv=5/min_gain"),
    ],
)
def test_options_become_flags(part, typed):
    assert with_flags(Message("Try ", part, ".")) == f"Try {typed}."


@pytest.mark.parametrize("name", ["t.dat", "t.data", "t.psv"])
def test_other_names_for_text(answer, table, name):
    table.to_csv(name, sep="|", index=False)
    assert_fits(answer(f"select {name} -t y"), table)


def test_summaries_add_up(run, answer, refusal, table):
    table[:50].assign(extra=table.a**2).to_csv("one.csv", index=False)
    table[50:].to_parquet("two.parquet")
    assert run("scan one.csv -t y --cv 3 -o one.zip").status == 0
    assert run("scan two.parquet -t y --cv 3 -o two.summary").status == 0
    assert "--columns" in refusal("select one.zip two.summary")
    found = answer("select one.zip two.summary --exclude extra,hum -m rfe --cv 3")
    assert found["features"] == ["a", "noise", "b", "town"]
    assert_fits(found, table)
    assert run("scan one.zip two.summary --columns b,a -o both").status == 0
    assert answer("select both --target y")["selected"] == ["a", "b"]
    assert_allclose(daskselect.load("both").xty, table.y @ table[["a", "b"]])
    for flags in ["-t a", "--holdout 0.2", "--na-values 1", "-m elbow --cv 4", "-o o.parquet"]:
        assert "saved summary" in refusal(f"select both {flags}")
    assert "saved summary" in refusal("select t.csv both")
    assert "--output" in refusal("scan t.csv -t y")


def test_a_zipped_table_is_no_summary(answer):
    with zipfile.ZipFile("t.zip", "w") as archive:
        archive.write("t.csv")
    assert answer("select t.zip -t y")["n_samples"] == 120


def test_output_has_every_row_of_the_chosen_columns(answer, table):
    table = table.assign(town=table.town.map({"east": "02134", "north": "10001", "west": "98178"}))
    table.loc[:4, "b"] = np.nan
    table.to_csv("t.csv", index=False)
    found = answer("select t.csv -t y --categorical town --filter 'a<1' --output o.parquet")
    assert found["n_samples"] < 115
    assert_frame_equal(pd.read_parquet("o.parquet"), table[["a", "b", "town", "y"]])


def test_output_takes_the_widest_type_of_any_file(answer, table, tmp_path):
    (tmp_path / "parts").mkdir()
    first = table[:60].assign(a=table.a.round().astype("int8"), b=table.b.astype("float32"))
    first.to_parquet("parts/1.parquet")
    table[60:].to_parquet("parts/2.parquet")
    answer("select parts -t y -o o.parquet")
    assert_frame_equal(
        pd.read_parquet("o.parquet"), pd.concat([first, table[60:]])[["a", "b", "town", "y"]]
    )
    assert len(list(tmp_path.iterdir())) == 3


def test_outputs_are_checked_before_any_reading(refusal, tmp_path):
    source = tmp_path / "broken.parquet"
    source.write_text("never read")
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    for flags in ["-o broken.parquet", "--report soft", "-o hard"]:
        assert "is an input" in refusal(f"select 'broken.*' -t y {flags}")
    assert "is an input" in refusal("scan broken.parquet -t y -o ./broken.parquet")
    assert "another output" in refusal("select broken.parquet -t y -o same --report ./same")
    assert "does not exist" in refusal("select broken.parquet -t y --report absent/r.html")
    assert "is a folder" in refusal("select broken.parquet -t y -o .")
    assert source.read_text() == "never read" and len(list(tmp_path.iterdir())) == 4


def test_output_stays_out_of_the_sources(answer, refusal, table):
    Path("d").mkdir()
    table.to_parquet("d/part.parquet")
    for source in "d", "d/", "d/*.parquet", "d*":
        assert "count twice" in refusal(f"select {source} -t y -o d/new.parquet")
    assert answer("select d/p* -t y -o d/new.parquet")["n_samples"] == 120


def test_a_failed_write_keeps_the_earlier_output(run, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    (tmp_path / "o.parquet").write_text("earlier")
    monkeypatch.setattr(export.pq.ParquetWriter, "write_table", fail)
    assert run("select t.csv -t y -o o.parquet").status == 1
    assert (tmp_path / "o.parquet").read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2


def test_urls_as_outputs_and_sources(run, answer, tmp_path):
    folder = f"memory://{tmp_path.name}"
    assert run(f"scan t.csv -t y -o {folder}/s --storage-option global_store=true").status == 0
    assert answer(f"select {folder}/s --report {folder}/r.html")["n_samples"] == 120
    answer(f"select t.csv -t y -o {folder}/o.parquet")
    content = fsspec.filesystem("memory").cat(f"{folder}/o.parquet")
    assert pq.read_table(pa.BufferReader(content)).shape == (120, 4)
    assert "is an input" in run(f"select {folder}/o.parquet -t y -o {folder}/o.parquet").err


def test_no_output_holds_a_credential(run, tmp_path):
    pytest.importorskip("aiohttp")

    content = (tmp_path / "t.csv").read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            first, last = map(int, self.headers.get("Range", "bytes=0-99999")[6:].split("-"))
            body = content[first : last + 1]
            self.send_response(206 if self.path.startswith("/t.csv") else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        site = f"http://me:s3cret@127.0.0.1:{server.server_port}"
        outcomes = [
            run(f"select {site}/t.csv?token=s3cret -t y --report r.html"),
            run(f"select {site}/absent.csv?token=s3cret -t y"),
            run(f"demo {site}/t.csv"),
            run(f"select {site}/t.csv -t y --storage-option s3cret"),
            run(f"select {site}/t.csv -t y --storage-option 'headers={{s3cret'"),
            run(f"select {site}/t.csv -t y --storage-option key=a secret=s3cret"),
        ]
        server.shutdown()
    assert [outcome.status for outcome in outcomes] == [0, 1, 2, 2, 2, 2], outcomes
    assert "s3cret" not in f"{outcomes}{(tmp_path / 'r.html').read_text(encoding='utf-8')}"


def test_the_pass_runs_on_the_given_cluster(answer, table):
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, **local) as running:
        assert_fits(answer("select t.csv -t y --scheduler", running.scheduler_address), table)
        assert running.workers[0].state.executed_count > 0


def test_a_silent_scheduler_is_one_message(refusal, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        assert f"answers at {address}" in refusal("select t.csv -t y --scheduler", address)


def test_demo(answer, tmp_path):
    from sklearn.datasets import load_diabetes

    found = answer("demo")
    assert found["selected"] == ["sex", "bmi", "bp", "s1", "s2", "s5"]
    frame = load_diabetes(as_frame=True, scaled=False).frame
    assert_fits(found, frame.rename(columns={"target": "y"}))
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("arguments", ["--help", "select --help", "--version"])
def test_help_imports_nothing_slow(arguments):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported and not imported & {"pandas", "dask", "sklearn", "numpy"}


def test_a_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    command = [*COMMAND, "select", "t.csv", "-t", "y"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_leaves_no_draft(tmp_path):
    script = """
import signal, time, pyarrow.parquet, daskselect.cli
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
def stall(*_):
    print("writing", flush=True)
    time.sleep(99)
pyarrow.parquet.ParquetWriter.write_table = stall
daskselect.cli.main("select t.csv -t y --json -o o.parquet".split())
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        assert process.stdout.readline() == "writing\n"
        process.send_signal(signal.SIGINT)
        _, err = process.communicate()
    assert process.returncode == 130 and "Traceback" not in err
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


AIR = "-t CO(GT) --na-values -200 -x NMHC(GT) --alpha 1"


@pytest.mark.parametrize(
    ("line", "n_samples", "r2"),
    [
        ("50_Startups.csv -t Profit", 50, 0.950450),
        ("kc_house_data.csv -t price -x id --alpha 1", 21_613, 0.699747),
        ("as_saved/50_Startups.xlsx -t Profit --borderline none", 50, 0.946535),
        ("as_saved/50_Startups_semicolon_decimal_comma.csv -t Profit", 50, 0.950450),
        ("as_saved/50_Startups_semicolon_blanks.csv -t Profit --alpha 1", 47, 0.9517311),
        (f"as_saved/AirQualityUCI.csv {AIR}", 6_941, 0.9103579),
        (f"as_saved/AirQualityUCI.xlsx {AIR}", 6_941, 0.9103574),
        ("as_saved/auto-mpg.csv -t mpg --criterion aic", 392, 0.8211691),
        ("as_saved/student-mat.csv -t G3 --alpha 1", 395, 0.8457652),
        ("as_saved/student-por.csv -t G3 --alpha 1", 649, 0.8600091),
        ("as_saved/winequality-red.csv -t quality --criterion aic", 1_599, 0.3594709),
        ("as_saved/winequality-white.csv -t quality --criterion aic", 4_898, 0.2817520),
        ("published/mtcars.csv -t mpg -m forward --criterion aic", 32, 0.8431500),
        ("published/swiss.csv -t Fertility --criterion aic", 47, 0.6993476),
    ],
)
def test_reference_results(answer, shared, monkeypatch, line, n_samples, r2):
    monkeypatch.chdir(shared)
    found = answer(f"select {line}")
    assert (found["n_samples"], found["r2"]) == (n_samples, pytest.approx(r2, abs=5e-7))


def test_reference_refusals(refusal, shared):
    assert "line 34" in refusal("select -t mpg", shared / "as_saved/auto-mpg_ragged.csv")
    message = refusal("select -t CO(GT) --na-values -200", shared / "as_saved/AirQualityUCI.csv")
    assert "with --exclude 'NMHC(GT)', or" in message


def test_a_column_that_is_named_but_no_feature_is_not_called_unknown(refusal, tmp_path):
    (path := tmp_path / "small.csv").write_text("a,b,c,y\n1,2,3,4\n2,1,5,3\n4,4,1,1\n")
    assert "'a' is not one of the features" in refusal("select -t y -x a --interactions a:b", path)
    assert "'y' is in both --target and --keep" in refusal("select -t y --keep y", path)


def test_missing_codes_may_be_listed_with_commas(answer, run, tmp_path):
    path = tmp_path / "codes.csv"
    path.write_text("x,y\n1,2\n-200,1\n2,5\n3,-999\n4,8\n5,11\n")
    assert answer("select -t y --na-values -200,-999", path)["n_dropped"] == 2
    assert "'98,99' as one code" in run("select -t y --na-values 98,99", path).err
