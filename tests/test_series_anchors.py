"""Anchors within a row, and the parts of series that have no SQL of their own."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import rows
from test_series import fill, rmse, train, with_gaps

from ttita_sql.table.hashing import mix
from ttita_sql.table.series_finding import find_series
from ttita_sql.table.series_runs import hide_in_runs, runs_of
from ttita_sql.table.table import Table


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def make_orders(rng, start):
    ordered = pd.Timestamp(start) + pd.to_timedelta(rng.integers(0, 500 * 86400, 1200), "s")
    packed = ordered + pd.to_timedelta(rng.integers(1, 48, 1200), "h")
    return pd.DataFrame(
        {"ordered": ordered, "packed": packed, "y": packed + pd.to_timedelta(rng.integers(2, 9, 1200), "h")}
    )


def test_a_time_follows_its_row_beyond_the_training_range_and_falls_back_on_the_next_column(con, rng):
    train(con, with_gaps(make_orders(rng, "2020-01-01"), rng.random(1200) < 0.1))
    later, unpacked = make_orders(rng, "2030-01-01"), rng.random(1200) < 0.5
    con.register("later", with_gaps(with_gaps(later, np.ones(1200, bool)), unpacked, "packed"))
    out = con.sql("SELECT ttita_impute('t', 'y', r) AS y FROM later r").df()
    assert ((out.y - later.packed) / pd.Timedelta(hours=1))[~unpacked].between(2, 8).all()
    assert ((out.y - later.ordered) / pd.Timedelta(hours=1)).between(3, 55).all()


def test_a_sheet_of_years_is_filled_across_its_rows(con, rng):
    growth = rng.uniform(0, 0.04, (150, 1)) + rng.normal(0, 0.002, (150, 7))
    truth = pd.DataFrame(10 ** rng.uniform(3, 9, (150, 1)) * np.exp(growth.cumsum(1))).add_prefix("y201")
    gappy = truth.copy()
    gappy.iloc[:10, 2:5], gappy.iloc[10:20, 5:], gappy.iloc[20:30, 0] = np.nan, np.nan, np.nan
    shuffled = list(rng.permutation(truth.columns))
    assert (fill(con, gappy[shuffled])[truth.columns] / truth - 1).abs().max().max() < 0.03


@pytest.mark.parametrize("name", ["class", "class_id"])
def test_an_integer_names_a_group(con, rng, name):
    groups, x, gaps = np.repeat(np.arange(300), 8), rng.normal(size=2400), rng.random(2400) < 0.15
    truth = rng.normal(0, 3, 300)[groups] + x + rng.normal(0, 0.5, 2400)
    out = fill(con, with_gaps(pd.DataFrame({name: groups, "x": x, "y": truth}), gaps))
    assert rmse(out.y[gaps], truth[gaps]) < 0.65
    assert [y for (y,) in rows(con, "SELECT ttita_impute('t', 'y', r) FROM t r")] == list(out.y)


def series_of(frame):
    columns = {name: pa.array(frame[name]) for name in frame}
    kinds = {
        name: {"M": "time", "i": "number", "f": "number"}.get(frame[name].dtype.kind, "category") for name in frame
    }
    series = find_series(Table(columns), kinds, ["y"])
    return series and series.names


def test_a_series_is_found_in_any_row_order_among_decoys(rng):
    frame = pd.DataFrame({"shop": np.repeat(np.arange(20), 30), "week": np.tile(np.arange(30), 20)})
    frame = frame.assign(
        region=frame.shop % 3, serial=rng.permutation(600), y=rng.normal(size=(20, 30)).cumsum(1).ravel()
    )
    assert series_of(frame) == series_of(frame.sample(frac=1, random_state=0)) == ["shop", "week"]


def test_no_series_is_found_where_neighbours_add_nothing(rng):
    days, income = pd.date_range("2024-01-01", periods=500), rng.choice(90_000, 500, replace=False)
    assert series_of(pd.DataFrame({"day": days, "y": rng.normal(size=500)})) is None
    assert series_of(pd.DataFrame({"income": income, "y": np.sin(income / 9_000)})) is None
    assert series_of(make_orders(rng, "2020-01-01")) is None


def test_held_out_cells_come_in_runs_like_the_real_gaps():
    day, entities = np.tile(np.arange(400), 20), np.repeat(np.arange(20), 400)
    keys = mix(np.arange(8000, dtype=np.uint64))
    known = (day < 100) | (day >= 112)
    hidden = hide_in_runs(known, entities, keys, 0.1)
    assert known[hidden].all() and 0.08 < hidden.mean() < 0.11 and np.median(runs_of(hidden, entities).lengths) == 12
    at_the_end = hide_in_runs(day < 395, entities, keys, 0.01)
    assert np.median(day[at_the_end]) >= 390
