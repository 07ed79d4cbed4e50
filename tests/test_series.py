"""Series through the SQL functions, with default options but for the effort."""

import numpy as np
import pandas as pd
import pytest
from helpers import error_of, one, rows


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def train(con, frame, options=""):
    con.register("frame", frame)
    rows(con, f"CREATE TABLE t AS FROM frame; CALL ttita_train('t', effort := 'fast'{options})")


def fill(con, frame, options="", impute="details := true"):
    train(con, frame, options)
    return con.sql(f"FROM ttita_impute('t', {impute})").df()


def rmse(fills, truth):
    return np.sqrt(np.mean((np.asarray(fills, float) - truth) ** 2))


def long_table(values, **columns):
    """From [entities, periods]."""
    entities, periods = values.shape
    index = {
        "site": np.repeat([f"s{i}" for i in range(entities)], periods),
        "day": np.tile(np.arange(periods), entities),
    }
    return pd.DataFrame(index | {"y": values.ravel()} | {name: each.ravel() for name, each in columns.items()})


def with_gaps(frame, gaps, column="y"):
    return frame.assign(**{column: frame[column].mask(gaps)})


def found_series(con):
    return [rule for (rule,) in rows(con, "SELECT rule FROM ttita_rules('t') WHERE kind = 'series'")]


@pytest.fixture
def growing(rng):
    """Sites of very different sizes, each growing at its own pace."""
    growth = rng.uniform(0.01, 0.05, (40, 1)) + rng.normal(0, 0.004, (40, 30))
    return long_table(10 ** rng.uniform(2, 8, (40, 1)) * np.exp(growth.cumsum(1)))


def test_errors_and_intervals_follow_each_entitys_own_size(con, growing, rng):
    gaps = rng.random(len(growing)) < 0.15
    out = fill(con, with_gaps(growing, gaps))[gaps]
    assert found_series(con) == ["PARTITION BY site ORDER BY day"]
    truth = growing.y[gaps]
    assert (out.y / truth - 1).abs().max() < 0.04 and ((out.y_high - out.y_low) / truth).max() < 0.2
    assert 0.8 < truth.between(out.y_low, out.y_high).mean() < 0.99


def test_the_end_of_a_growing_series_keeps_growing(con, growing):
    train(con, growing[growing.day < 20], ", target := 'y'")
    con.register("later", with_gaps(growing, growing.day >= 28))
    out = con.sql("FROM ttita_impute('later', model := 't')").df()
    assert (out.y / growing.y - 1).abs().max() < 0.04


def test_a_fill_depends_on_neither_the_form_nor_the_order_nor_the_other_entities(con, growing, rng):
    train(con, with_gaps(growing, rng.random(len(growing)) < 0.15))
    few = "WHERE site IN ('s3', 's17')"
    whole = rows(con, f"SELECT y FROM ttita_impute('t') {few} ORDER BY site, day")
    assert rows(con, f"SELECT ttita_impute('t', 'y', r) FROM t r {few} ORDER BY site, day") == whole
    part = (
        f"WITH p AS (FROM t {few} ORDER BY hash(day)) SELECT y FROM ttita_impute('p', model := 't') ORDER BY site, day"
    )
    assert rows(con, part) == whole


@pytest.mark.filterwarnings("ignore:Gaps are left")
def test_a_found_series_takes_rows_that_have_no_place_in_it(con, growing, rng):
    train(con, with_gaps(growing, rng.random(len(growing)) < 0.15))
    odd = "FROM t UNION ALL VALUES ('s1', 3, NULL), ('s1', NULL, NULL), (NULL, 4, NULL), ('new', 1, NULL)"
    assert one(con, f"WITH u AS ({odd}) SELECT count(y) FROM ttita_impute('u', model := 't')") == len(growing) + 4


def test_a_declared_series_refuses_repeated_periods(con, growing):
    con.register("t", growing)
    message = error_of(con, "CALL ttita_train('t', 'y', period := 'day')")
    assert "day = 0" in message and "entity" in message


def test_a_lost_week_keeps_its_daily_and_weekly_rhythm(con, rng):
    time = pd.date_range("2024-01-01", periods=24 * 7 * 12, freq="h")
    truth = np.array(100 + 30 * np.sin(time.hour / 24 * 2 * np.pi) - 25 * (time.day_of_week >= 5)) + rng.normal(
        0, 2, len(time)
    )
    gaps = (time >= "2024-02-07") & (time < "2024-02-14")
    out = fill(con, with_gaps(pd.DataFrame({"time": time, "y": truth}), gaps))
    assert rmse(out.y[gaps], truth[gaps]) < 3.5


def test_a_cycle_that_no_calendar_has(con, rng):
    step = np.arange(1500)
    truth = 20 * np.sin(step / 37 * 2 * np.pi) + rng.normal(0, 0.5, 1500).cumsum()
    gaps = step % 200 >= 185
    out = fill(con, with_gaps(pd.DataFrame({"step": step, "y": truth}), gaps), ", period := 'step'")
    assert rmse(out.y[gaps], truth[gaps]) < 2


def test_intervals_widen_towards_the_middle_of_a_long_gap(con, rng):
    day = np.arange(2000)
    frame = pd.DataFrame({"day": day, "y": rng.normal(0, 1, 2000).cumsum()})
    out = fill(con, with_gaps(frame, (day % 100 >= 40) & (day % 100 < 61)))
    widths = (out.y_high - out.y_low).groupby(day % 100).median()
    assert widths[50] > 1.5 * widths[40]


def test_uneven_steps_count_by_their_length(con, rng):
    hours = rng.exponential(5, 600).round(2).cumsum() + np.arange(600) / 100
    frame = pd.DataFrame(
        {"at": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h").round("s"), "y": np.sin(hours / 60)}
    )
    gaps = (rng.random(600) < 0.15) & (hours > 20) & (hours < hours[-5])
    assert rmse(fill(con, with_gaps(frame, gaps)).y[gaps], frame.y[gaps]) < 0.01


@pytest.mark.parametrize("source", ["column", "entities"])
def test_related_series_show_what_happened_in_a_gap(con, rng, source):
    shocks = rng.normal(0, 5, (1 if source == "entities" else 8, 200))
    values = shocks + rng.normal(0, 0.3, (8, 200)).cumsum(1) + rng.normal(0, 30, (8, 1))
    related = {"x": 3 * shocks + rng.normal(0, 0.3, (8, 200)).cumsum(1)} if source == "column" else {}
    frame, gaps = long_table(values, **related), rng.random(1600) < 0.1
    assert rmse(fill(con, with_gaps(frame, gaps)).y[gaps], frame.y[gaps]) < 1.2  # the line is off by 6


def test_a_total_never_falls_in_fills_or_draws(con, rng):
    frame = long_table((rng.gamma(0.5, 20, (10, 60)).cumsum(1) + 1000).round(1))
    out = fill(con, with_gaps(frame, rng.random(600) < 0.3), impute="draws := 2")
    points = con.sql("FROM ttita_impute('t')").df()
    assert out.sort_values("day").groupby(["draw", "site"]).y.diff().min() >= 0
    assert points.groupby("site").y.diff().min() >= 0
    assert one(con, "SELECT rule FROM ttita_rules('t') WHERE kind = 'bound' AND rule LIKE '%lag%'").startswith(
        "y >= lag(y)"
    )


@pytest.mark.parametrize("start", [0, -180])
def test_an_angle_goes_the_short_way_round(con, rng, start):
    frame = long_table(rng.normal(0, 12, (4, 300)).cumsum(1) % 360 + start)
    gaps = rng.random(1200) < 0.15
    out = fill(con, with_gaps(frame, gaps))
    assert ((out.y - frame.y + 180) % 360 - 180).abs().max() < 45 and out.y.between(start, start + 360).all()


def test_fills_keep_the_sign_and_the_ceiling_of_a_percentage(con, rng):
    frame = long_table((50 + 65 * np.sin(np.arange(300) / 6 + rng.uniform(0, 6, (4, 1)))).clip(0, 100))
    out = fill(con, with_gaps(frame, rng.random(1200) < 0.3))
    assert out.y.between(0, 100).all() and out.y_low.min() >= 0 and out.y_high.max() <= 100


def test_a_break_among_the_neighbours_does_not_throw_the_fill_off(con, growing):
    growing.loc[(growing.site == "s0") & (growing.day >= 27), "y"] *= 0.7
    gaps = growing.day == 29
    assert (fill(con, with_gaps(growing, gaps)).y / growing.y - 1).abs().max() < 0.04


def test_a_year_and_a_month_make_one_period(con, rng):
    months = np.arange(240)
    truth = 100 + rng.normal(0, 1, 240).cumsum() + 20 * (months % 12 == 11)
    frame, gaps = (
        pd.DataFrame({"month": months % 12 + 1, "year": 2000 + months // 12, "y": truth}),
        rng.random(240) < 0.1,
    )
    out = fill(con, with_gaps(frame, gaps))
    assert found_series(con) == ["ORDER BY year, month"] and rmse(out.y[gaps], truth[gaps]) < 2


def test_dates_written_as_text_order_a_series(con, rng):
    days = pd.date_range("2024-01-01", periods=400).strftime("%Y-%m-%d")
    frame, gaps = pd.DataFrame({"date": days, "y": rng.normal(0, 1, 400).cumsum()}), rng.random(400) < 0.1
    assert rmse(fill(con, with_gaps(frame, gaps)).y[gaps], frame.y[gaps]) < 1.2


@pytest.mark.parametrize("kind", ["category", "text"])
def test_a_label_or_text_that_lasts_is_carried_across_a_gap(con, rng, kind):
    spells = (rng.random((30, 40)) < 0.05).cumsum(1) + 3 * np.arange(30)[:, None]
    frame = long_table(np.char.add("Working on project ", spells.astype(str)))
    gaps = rng.random(1200) < 0.1
    options = f", entity := 'site', period := 'day', kinds := {{y: '{kind}'}}, options := {{steps: 3}}"
    assert (fill(con, with_gaps(frame, gaps), options).y == frame.y)[gaps].mean() > 0.8


@pytest.mark.parametrize("values", [[7.0] * 30, [0.0] * 29 + [1.0], [1e308, -1e308] * 15, list(range(8))], ids=str)
def test_odd_series_get_finite_fills(con, values):
    frame = pd.DataFrame({"day": range(len(values)), "y": np.array(values, float)})
    assert np.isfinite(fill(con, with_gaps(frame, frame.day % 5 == 2), ", period := 'day'").y).all()


def test_what_never_varies_within_an_entity_gets_one_fill_in_each_draw(con, rng):
    heights = rng.normal(170, 9, (60, 1)).round().repeat(5, 1)
    frame = long_table(heights, lung=heights / 20 + rng.normal(0, 0.4, (60, 5)))
    gaps = (frame.index < 50) | (frame.index % 7 == 0)
    out = fill(con, with_gaps(frame, gaps), ", entity := 'site', period := 'day'", "draws := 2")
    assert out.groupby(["draw", "site"]).y.nunique().eq(1).all()
