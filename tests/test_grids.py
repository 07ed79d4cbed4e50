from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from ttita_sql.table.grids import Grid
from ttita_sql.table.values import as_numbers

STEPS = np.random.default_rng(0).integers(0, 300, 400).tolist()
DAYS = [date(2023, 11, 1) + timedelta(step) for step in STEPS]
NEW_YEAR = datetime(2024, 1, 1)


def between(known, first, second, share=0.5, **settings):
    """The fill for an estimate that lies this share of the way from one value to another."""
    known = pa.array(known) if not isinstance(known, pa.Array) else known
    grid = Grid.fit(known)
    start, end = grid.measure(pa.array([first, second], known.type))
    return grid.values(np.array([start + share * (end - start)]), known.type, **{"rounded": True} | settings)[0].as_py()


COLUMNS = {
    "tenths": ([step / 10 for step in STEPS], 0.1, 0.5, 0.55, 0.3),
    "tenths with noise": ([step * 0.1 for step in STEPS], 0.1, 0.5, 0.55, 0.3),
    "tenths that were FLOAT": ([float(np.float32(step / 10)) for step in STEPS], 0.1, 0.5, 0.55, 0.3),
    "wide decimals": (
        pa.array([Decimal(123456789 + step) / 100 for step in STEPS], pa.decimal128(38, 18)),
        123456789,
        123456790,
        0.123,
        Decimal("123456789.12"),
    ),
    "flag": ([float(step % 2) for step in STEPS], 0, 1, 1.9, 1),
    "scale": ([step % 5 * 25 for step in STEPS], 0, 100, 0.3, 25),
    "doses": ([[0.25, 1, 2, 10][step % 4] for step in STEPS], 2, 10, 0.4, 2),
    "thirds": ([step % 4 / 3 for step in STEPS], 0, 1, 0.4, 1 / 3),
    "prices": ([step + 0.99 for step in STEPS], 10, 20, 0.52, 14.99),
    "mixed prices": ([step + [0.99, 0.95, 0.5][step % 3] for step in STEPS], 10, 11, 0.6, 10.5),
    "spelled dates": ([int(f"{day:%Y%m%d}") for day in DAYS], 20231230, 20240103, 0.5, 20240101),
    "spelled moments": (
        [int(f"{NEW_YEAR + timedelta(0, step * 7919):%Y%m%d%H%M%S}") for step in STEPS],
        20240101000000,
        20240103000000,
        0,
        20240101000000,
    ),
    "spelled months": ([202201 + step % 3 * 100 + step // 25 for step in STEPS], 202211, 202303, 0.5, 202301),
    "clock times": ([(5 + step % 17) * 100 + step % 60 for step in STEPS], 1745, 1815, 0.5, 1800),
    "big integers": ([2**63 - 1 - step for step in STEPS], 2**63 - 7, 2**63 - 1, 0.5, 2**63 - 4),
    "huge integers": (
        pa.array([10**30 + step for step in STEPS], pa.decimal128(38, 0)),
        10**30,
        10**30 + 2,
        0.5,
        10**30 + 1,
    ),
    "whole minutes": (
        [NEW_YEAR + timedelta(minutes=step) for step in STEPS],
        NEW_YEAR,
        datetime(2024, 1, 1, 1),
        0.11,
        datetime(2024, 1, 1, 0, 7),
    ),
    "weeks": (
        [date(2024, 1, 1) + timedelta(weeks=step) for step in STEPS],
        date(2024, 1, 1),
        date(2024, 1, 11),
        0.5,
        date(2024, 1, 8),
    ),
    "month ends": (
        [date(2000 + step // 12, 1 + step % 12, 1) - timedelta(1) for step in STEPS],
        date(2040, 2, 1),
        date(2040, 3, 1),
        0.8,
        date(2040, 2, 29),
    ),
    "times of day": ([time(step // 15, step % 4 * 15) for step in STEPS], time(22), time(23), 5, time(23, 45)),
}


@pytest.mark.parametrize("known, first, second, share, fill", COLUMNS.values(), ids=COLUMNS)
def test_a_fill_is_a_value_that_the_column_could_hold(known, first, second, share, fill):
    assert between(known, first, second, share) == fill


@pytest.mark.parametrize("name", [name for name in COLUMNS if not name.startswith(("tenths ", "prices", "mixed"))])
def test_known_values_come_back_exactly(name):
    known = pa.array(COLUMNS[name][0])
    grid = Grid.fit(known)
    with_gap = pa.concat_arrays([known, pa.nulls(1, known.type)])
    assert grid.values(grid.measure(with_gap), known.type, rounded=True).equals(with_gap)


def test_whole_milliseconds_stay_whole_in_nanoseconds():
    known = pa.array([1_700_000_000_001 + 7 * step + step % 2 for step in STEPS], pa.timestamp("ms")).cast(
        pa.timestamp("ns")
    )
    grid = Grid.fit(known)
    assert grid.values(grid.measure(known) + 2e-4, known.type, rounded=True).equals(known)


def test_unrounded_fills_are_expected_values_where_the_type_holds_them():
    assert between([0.0, 1.0] * 50, 0, 1, 0.3, rounded=False) == 0.3
    assert between([0, 50, 100] * 50, 0, 100, 0.333, rounded=False) == 33
    assert between(COLUMNS["clock times"][0], 1745, 1815, 0.51, rounded=False) == 1800


def test_fills_may_leave_the_training_range():
    assert between([2019, 2020, 2021] * 20, 2021, 2031, 0.42) == 2025
    assert between(COLUMNS["spelled dates"][0], 20300101, 20300301, 0.5) == 20300131
    assert between([1.5] * 20, 1.5, 2.5, 0.52) == 2


def test_rounding_does_not_cross_a_bound():
    grid = Grid.fit(pa.array([0, 25, 50, 75, 100] * 10))
    low, high = np.array([26, -np.inf, 30, 25, np.nan]), np.array([np.inf, 49, 40, 25, np.nan])
    assert grid.round(np.array([30.0, 45, 33, 60, 60]), low, high).tolist() == [50, 25, 33, 25, 50]
    assert Grid.fit(pa.array(COLUMNS["tenths"][0])).round(np.array([0.3]), np.array([0.1 + 0.2])).tolist() == [0.3]


@pytest.mark.parametrize("sentinel", [date(9999, 12, 31), date(2099, 12, 31), date(1900, 1, 1), date(1, 1, 1)])
@pytest.mark.parametrize("write", [lambda day: day, lambda day: day.year * 10_000 + day.month * 100 + day.day])
def test_a_sentinel_date_is_not_averaged(sentinel, write):
    known = pa.array([write(day) for day in [sentinel] * 100 + DAYS])
    grid = Grid.fit(known)
    assert np.isnan(grid.measure(known)).tolist() == [True] * 100 + [False] * len(DAYS)
    assert not grid.is_plain


def test_a_real_first_of_january_is_no_sentinel():
    assert Grid.fit(pa.array([date(year, 1, 1) for year in range(1900, 2101, 20)])).is_plain


@pytest.mark.parametrize("seed", range(20))
def test_chance_makes_no_grid(seed):
    rng = np.random.default_rng(seed)
    rows = [8, 30, 300, 3000][seed % 4]
    assert Grid.fit(pa.array(rng.normal(size=rows))) == Grid()
    grid = Grid.fit(pa.array(rng.normal(1200, 300, rows).round()))
    assert grid.is_plain and grid.step == 1


def test_the_default_grid_changes_nothing():
    numbers = np.array([0.123, np.nan, -1e308])
    assert Grid().is_plain and Grid().step == 0
    np.testing.assert_array_equal(as_numbers(Grid().values(numbers, pa.float64(), rounded=True)), numbers)
