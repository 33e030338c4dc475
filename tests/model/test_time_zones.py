"""The same moments get the same hours and weekdays, whatever zone they are labelled with."""

import json
from datetime import datetime

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import daskselect as ds
from daskselect.io.models import model_file

ZONES = "America/New_York", "UTC", "-03:30", "+05:45"
FORMS = {
    "a frame": lambda frame, folder: frame,
    "a Dask frame": lambda frame, folder: dd.from_pandas(frame, 2),
    "Parquet": lambda frame, folder: frame.to_parquet(path := folder / "t.parquet") or path,
    "CSV": lambda frame, folder: frame.to_csv(path := folder / "t.csv", index=False) or path,
}


def delays(zone):
    """The target is a function of the local hour and weekday, across a change of the clocks."""
    when = pd.Series(pd.date_range("2024-03-01", periods=500, freq="73min", tz="UTC"))
    when = when.dt.tz_convert(zone)
    return pd.DataFrame({"when": when, "y": (when.dt.hour - 9) ** 2 + 5.0 * when.dt.day_of_week})


def in_zone(frame, zone):
    return frame.assign(when=frame["when"].dt.tz_convert(zone))


def scan(rows):
    return ds.scan(rows, "y", calendar=["when"])


def fit(products):
    with pytest.warns(UserWarning, match="perfect"):
        return ds.OLS().fit(products)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("zone", ZONES)
def test_new_rows_are_read_in_the_training_zone(zone, form, tmp_path):
    table = delays(zone)
    ds.save(model := fit(scan(table)), tmp_path / "model.json")
    for other in "UTC", "Asia/Kolkata", "America/St_Johns":
        rows = FORMS[form](in_zone(table, other), tmp_path)
        assert_allclose(ds.load(tmp_path / "model.json").predict(rows), table["y"], atol=1e-7)
        assert model.score(rows, "y") == pytest.approx(1)


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("kind", ["zoned", "text", "naive"])
def test_sql_reads_the_training_zone_in_any_session(zone, kind):
    table = delays(zone)
    moved = in_zone(table, "Asia/Kolkata")["when"]
    when = {"zoned": moved, "text": moved.astype(str), "naive": table["when"].dt.tz_localize(None)}
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'Australia/Sydney'")
        database.from_df(pd.DataFrame({"when": when[kind]})).create("scored")
        found = database.sql(f"SELECT {fit(scan(table)).to_sql()} FROM scored").fetchall()
    assert_allclose(np.ravel(found), table["y"], atol=1e-7)


def test_files_in_several_zones_are_read_in_the_first(tmp_path):
    table = delays(ZONES[0])
    table[:250].to_parquet(tmp_path / "a.parquet")
    in_zone(table[250:], "UTC").to_parquet(tmp_path / "b.parquet")
    assert_allclose(fit(scan(tmp_path)).predict(table), table["y"], atol=1e-7)


def test_summaries_add_only_in_one_zone(tmp_path):
    table = delays(ZONES[0])
    ds.save(scan(table), tmp_path / "saved")
    assert (ds.load(tmp_path / "saved") + scan(table)).n_samples == 1000
    with pytest.raises(ValueError, match="time zones America/New_York and UTC"):
        ds.load(tmp_path / "saved") + scan(in_zone(table, "UTC"))


def test_a_model_file_that_names_no_zone_opens(tmp_path):
    table, path = delays(ZONES[0]), tmp_path / "model.json"
    ds.save(fit(scan(table)), path)
    content = json.loads(path.read_text())
    del content["conventions"]["time_zones"], content["checksum"]
    path.write_bytes(model_file(content))
    assert_allclose(ds.load(path).predict(table), table["y"], atol=1e-7)


@pytest.mark.parametrize("mark", ["Z", "+00:00", "+00", " UTC"])
def test_text_in_utc_is_in_that_zone(mark):
    table = delays("UTC")
    text = table.assign(when=table["when"].dt.strftime(f"%Y-%m-%d %H:%M:%S{mark}"))
    assert_allclose(fit(scan(text)).predict(in_zone(table, ZONES[0])), table["y"], atol=1e-7)
    with pytest.raises(ValueError, match="time zones America/New_York and UTC"):
        scan(delays(ZONES[0])) + scan(text)


def test_a_summary_in_another_zone_is_not_scored():
    table = delays(ZONES[0])
    with pytest.raises(ValueError, match="time zones America/New_York and UTC"):
        fit(scan(table)).score(scan(in_zone(table, "UTC")))


def test_objects_with_several_offsets_keep_their_own_clocks():
    table = delays(ZONES[0])
    moments = [datetime.fromisoformat(each.isoformat()) for each in table["when"]]
    model = fit(scan(table.assign(when=pd.Series(moments, dtype=object))))
    clocks = table.assign(when=table["when"].dt.tz_localize(None))
    assert_allclose(model.predict(clocks), table["y"], atol=1e-7)
