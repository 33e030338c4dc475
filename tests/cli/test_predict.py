"""`daskselect predict` writes what `predict` gives, in the files' order, whole or not at all."""

import shlex
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from by_hand import TERMS, ByHand, listings
from distributed import LocalCluster
from numpy.testing import assert_allclose
from tabular import cut

import daskselect as ds
from daskselect.cli import main
from daskselect.io.files import parquet
from daskselect.passes.running import streaming

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TABLE, LATER = listings(), listings(80, seed=1, is_later=True).drop(columns="y")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("july").mkdir()

    def run(line, status=0):
        with pytest.raises(SystemExit) as exit:
            main(shlex.split(line))
        told = capsys.readouterr().err
        assert exit.value.code == status, told
        return told

    return run


def saved(term, table=TABLE):
    ds.save(ds.OLS().fit(ds.scan(table, "y", **TERMS[term])), "model.json")
    return ByHand(table, **TERMS[term])


def write_july(rows, form="parquet"):
    for number, piece in enumerate(cut(rows, [1, 30, 31, 50])):
        getattr(piece, f"to_{form}")(f"july/{number}.{form}", index=False)


@pytest.fixture
def piece_a_file(monkeypatch):
    monkeypatch.setattr(parquet, "task_bytes", lambda *_: parquet.OPENING_BYTES)


@pytest.mark.parametrize("output", ["parquet", "csv"])
@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_every_kind_of_term_is_scored_in_order(form, output, run, piece_a_file):
    hand = saved("all together")
    write_july(LATER.assign(id=2**53 + np.arange(80)), form)
    told = run(f"predict model.json july --carry ID,town,w,age -o scored.{output}")
    scored = getattr(pd, f"read_{output}")(f"scored.{output}")
    assert list(scored) == ["id", "town", "w", "age", "prediction"]
    assert scored.id.tolist() == list(2**53 + np.arange(80)) and scored.town.equals(LATER.town)
    assert_allclose(scored[["w", "age"]], LATER[["w", "age"]], rtol=1e-14)
    assert_allclose(scored.prediction, hand.predict(LATER), rtol=1e-9)
    assert f"'town' ({(~LATER.town.isin(TABLE.town)).sum()})" in told and "80 rows" in told


def test_a_cluster_gives_the_same_file(run, piece_a_file):
    saved("all together")
    write_july(LATER)
    run("predict model.json july --carry town -o local.csv")
    settings = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "protocol": "tcp://"}
    with LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", **settings) as cluster:
        address = cluster.scheduler_address
        run(f"predict model.json july --carry town -o far.csv --scheduler {address} --progress")
        assert sum(each.state.executed_count for each in cluster.workers.values()) > 5
    assert Path("far.csv").read_bytes() == Path("local.csv").read_bytes()


def test_select_saves_a_model_that_gives_the_probability_of_the_event(run):
    table = TABLE[["x", "area"]].assign(paid=np.where(TABLE.y > TABLE.y.median(), "yes", "no"))
    table.to_csv("train.csv", index=False)
    run("select train.csv -t paid --event no --save-model model.json")
    assert "'paid' is 'no'" in run("predict model.json train.csv -o scored.csv")
    expected = ds.GLM("binomial").fit(table, "paid").predict_proba(table)[:, 0]
    assert_allclose(pd.read_csv("scored.csv").probability, expected, atol=1e-5)


def test_a_model_for_each_group_and_target_gives_a_column_for_each_target(run):
    products = ds.scan(TABLE, ["y", "w"], columns=["x", "area"], by="rooms")
    ds.save(each := ds.Each(ds.RFE(1)).fit(products), "model.json")
    write_july(LATER.rename(columns=str.upper))
    told = run("predict model.json july -o scored.parquet")
    scored = pd.read_parquet("scored.parquet")
    assert list(scored) == ["y_prediction", "w_prediction"]
    assert_allclose(scored, each.predict(LATER), rtol=1e-12)
    assert (
        f"{(LATER.rooms == 11).sum()} of 80 rows" in told and "There is no model for '11'" in told
    )
    assert "logarithm" not in told and "offset" not in told


def test_names_may_differ_in_case_and_the_exposure_in_name(run):
    data = ds.Dataset(TABLE, "rooms", exposure="w", **TERMS["a spline beside an interaction"])
    ds.save(model := ds.GLM("poisson").fit(data), "model.json")
    for names, flags in (str.title, ""), ({"w": "years"}, "--exposure years"):
        write_july(LATER.rename(columns=names))
        run(f"predict model.json july -o scored.csv {flags}")
        assert_allclose(pd.read_csv("scored.csv").prediction, model.predict(LATER), rtol=1e-12)


def test_rows_without_a_prediction_stay_and_are_counted(run):
    saved("levels")
    write_july(LATER.assign(x=LATER.x.mask(LATER.index < 3)))
    told = run("predict model.json july -o scored.csv")
    assert "3 of 80 rows" in told and "--missing indicator" in told
    assert pd.read_csv("scored.csv").prediction.isna().tolist() == [True] * 3 + [False] * 77


def test_carried_codes_and_formulas_stay_text(run):
    saved("levels")
    LATER[:2].assign(zip=["007", "12"], note=["=1+1", "a"], prediction=1).to_csv("a.csv")
    run("predict model.json a.csv --carry zip,note,prediction -o scored.csv")
    scored = pd.read_csv("scored.csv", dtype=str)
    assert scored.iloc[0, :3].tolist() == ["007", "'=1+1", "1"] and "prediction_" in scored


@pytest.mark.parametrize("form", ["parquet", "csv", "dta"])
@pytest.mark.parametrize("column", ["rooms", "w"])
def test_any_file_that_lacks_a_column_is_refused_before_a_row_is_read(
    column, form, run, monkeypatch
):
    saved("levels")
    for number, rows in enumerate([LATER, LATER, LATER.drop(columns=column)], start=7):
        getattr(rows, "to_stata" if form == "dta" else f"to_{form}")(f"july/{number}.{form}")
    monkeypatch.setattr(streaming, "_started", lambda *_: pytest.fail("rows were read"))
    told = run("predict model.json 'july/*' --carry w -o scored.csv", 1)
    assert f"9.{form} lacks the column '{column}'" in told


def test_a_failure_leaves_the_last_output_and_advises_only_flags_that_exist(run):
    saved("levels")
    write_july(LATER.astype({"x": object}).replace(LATER.x[70], "soon"), "csv")
    Path("scored.csv").write_text("earlier")
    told = run("predict model.json july -o scored.csv", 1)
    assert "'soon'" in told and "--na-values" in told
    assert "--exclude" not in told and "--categorical" not in told
    assert Path("scored.csv").read_text() == "earlier"
    assert sorted(path.name for path in Path().iterdir()) == ["july", "model.json", "scored.csv"]


def test_no_input_and_no_model_is_overwritten(run):
    saved("levels")
    write_july(LATER)
    Path("link").symlink_to("model.json")
    assert "overwritten" in run("predict model.json july -o july/1.parquet", 1)
    assert "overwritten" in run("predict model.json july -o link", 1)
    assert "part of" in run("predict model.json july -o july/scored.parquet", 1)
    assert "overwritten" in run("select july -t x --save-model july/1.parquet", 1)
    ds.save(ds.scan(TABLE[["x", "y"]], "y"), "summary")
    assert "--save-model" in run("predict summary july -o scored.csv", 1)


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y"])
def test_dates_may_be_written_otherwise_than_in_training(form, run):
    TABLE.assign(date=TABLE.date.dt.strftime("%d/%m/%Y %H:%M")).to_csv("train.csv")
    model = ds.OLS().fit(ds.scan("train.csv", "y", **TERMS["a calendar"]))
    ds.save(model, "model.json")
    rows = LATER.assign(date=LATER.date.dt.strftime(f"{form} %H:%M"))
    write_july(rows, "csv")
    run("predict model.json july -o scored.csv")
    expected = ByHand(TABLE, **TERMS["a calendar"]).predict(LATER)
    for found in pd.read_csv("scored.csv").prediction, model.predict(rows), model.predict("july"):
        assert_allclose(np.asarray(found), expected, rtol=1e-9)


def test_dates_in_doubt_ask_for_their_form(run):
    hand = saved("a calendar")
    Path("a.csv").write_text("x,date\n1,01/02/2023\n")
    assert "--date-format" in run("predict model.json a.csv -o scored.csv", 1)
    run("predict model.json a.csv -o scored.csv --date-format %d/%m/%Y")
    expected = hand.predict(pd.DataFrame({"x": [1], "date": pd.to_datetime(["2023-02-01"])}))
    assert_allclose(pd.read_csv("scored.csv").prediction, expected, rtol=1e-9)


def test_work_keeps_only_a_little_ahead_of_the_writer(monkeypatch):
    monkeypatch.setattr(streaming, "WAITING_BYTES", 8)
    made, lock = [], threading.Lock()

    def work(number):
        for each in range(10):
            with lock:
                made.append(each)
            yield pa.array([10 * number + each])

    for taken, result in enumerate(streaming.stream(work, 500, True, False, "")):
        assert result[0].as_py() == taken
        assert len(made) - taken <= 2 * streaming.AHEAD * streaming.n_threads()
    assert taken == 4999


@pytest.mark.parametrize("columns", [["x"], ["x", "z"]])
@pytest.mark.parametrize("form", ["csv", "xlsx"])
def test_a_row_that_lacks_every_value_keeps_its_place(run, form, columns):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["x", "z", "y"])
    table.loc[[0, 7, 8], ["x", "z"]] = np.nan
    ds.save(model := ds.OLS(missing="indicator").fit(table[columns], table["y"]), "model.json")
    write = table[columns].to_csv if form == "csv" else table[columns].to_excel
    write(f"new.{form}", index=False)
    assert "Kept 3 rows" in run(f"predict model.json new.{form} -o scored.parquet")
    assert_allclose(pd.read_parquet("scored.parquet")["prediction"], model.predict(table))
    assert_allclose(model.predict(f"new.{form}").compute(), model.predict(table))


def test_an_error_below_a_blank_row_names_its_own_line(run):
    ds.save(ds.OLS().fit(TABLE[["x"]], TABLE["y"]), "model.json")
    Path("new.csv").write_text("id,x\n1,1\n,\n\n2,2\n3,oops\n")
    told = run("predict model.json new.csv -o scored.csv", status=1)
    assert "line 6" in told and "--na-values oops." in told and "--exclude" not in told


def test_carried_keys_stay_as_written(run):
    ds.save(ds.OLS().fit(TABLE[["x"]], TABLE["y"]), "model.json")
    lines = (
        "country,part,phone,id,paid,x",
        "NA,1E5,+4412345678,998,1.50,1",
        "NA,12E1,+15551234,999,NA,2",
    )
    Path("new.csv").write_text("\n".join(lines))
    carry = "--carry country,part,phone,id,paid --na-values 999"
    run(f"predict model.json new.csv {carry} -o scored.parquet")
    assert pq.read_table("scored.parquet").drop("prediction").to_pydict() == {
        "country": ["NA", "NA"],
        "part": ["1E5", "12E1"],
        "phone": ["+4412345678", "+15551234"],
        "id": [998, 999],
        "paid": [1.5, None],
    }


def test_a_workbooks_numbers_are_not_in_doubt_after_training_on_decimal_commas(run):
    TABLE[["x", "y"]].to_csv("train.csv", sep=";", decimal=",", index=False)
    ds.save(model := ds.OLS(missing="drop").fit("train.csv", "y"), "model.json")
    new = pd.DataFrame({"id": [1, 2], "x": [9.125, 2.0]})
    new.to_excel("new.xlsx", index=False)
    run("predict model.json new.xlsx -o scored.parquet")
    assert_allclose(pd.read_parquet("scored.parquet")["prediction"], model.predict(new))


def test_an_infinite_number_gets_no_prediction_and_its_column_is_named(run):
    ds.save(ds.GLM("poisson").fit(pd.DataFrame({"x": [0, 1, 2, 3]}), [1, 1, 3, 4]), "model.json")
    pd.DataFrame({"x": [1, np.inf, -np.inf]}).to_parquet("new.parquet")
    told = run("predict model.json new.parquet -o scored.parquet")
    assert pd.read_parquet("scored.parquet")["prediction"].isna().tolist() == [False, True, True]
    assert "2 of 3 rows" in told and "'x' (2)" in told


def test_an_exposure_may_be_0_but_not_infinite():
    table = pd.DataFrame({"x": [0, 1, 2, 3], "years": 1.0})
    model = ds.GLM("poisson").fit(table, [1, 1, 3, 4], exposure="years")
    assert_allclose(model.predict(table[:2].assign(years=[0, np.inf])), [0, np.nan])


def test_the_gap_above_a_footnote_is_no_row(run):
    ds.save(ds.OLS().fit(TABLE[["x"]], TABLE["y"]), "model.json")
    Path("new.csv").write_text("x,g\n1,a\n,\n2,b\n,\n,\nSource: a survey,\n")
    run("predict model.json new.csv -o scored.parquet")
    assert pd.read_parquet("scored.parquet")["prediction"].isna().tolist() == [False, True, False]


def test_a_narrow_sheet_does_not_lose_to_a_wider_one(run):
    ds.save(ds.OLS().fit(TABLE[["x"]], TABLE["y"]), "model.json")
    with pd.ExcelWriter("new.xlsx") as book:
        TABLE[["x"]].to_excel(book, sheet_name="new", index=False)
        TABLE[["x", "y"]][:5].to_excel(book, sheet_name="old", index=False)
    assert "['new', 'old']" in run("predict model.json new.xlsx -o scored.csv", status=1)
