import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from helpers import one, python

import ttita_sql
from ttita_sql.errors import TtitaError

QUICK = {"effort": "fast", "options": {"steps": 3}}
ROW = np.arange(120)


def shop():
    sizes = pd.Categorical.from_codes(ROW % 3, ["small", "medium", "large", "unused"], ordered=True)
    return pd.DataFrame(
        {
            "it's a price": (ROW % 7 * 1.5).astype("float32"),
            2024: pd.array(ROW % 5, "Int16"),
            "size": sizes,
            "band": pd.cut(ROW % 11, 3),
            "floor": pd.Categorical(ROW % 4 * 10),
            "sold": pd.array(ROW % 2 == 0, "boolean"),
            "wood": pd.array(np.where(ROW % 3, "oak", "elm"), "string"),
            "shade": pd.Series(np.where(ROW % 4, "red", "blue"), dtype=object),
            "seen": pd.date_range("2024-01-01", periods=120, freq="h", tz="Asia/Tokyo")[ROW * 7 % 120],
            "cost": pd.array([Decimal(int(row % 9)) / 4 for row in ROW], pd.ArrowDtype(pa.decimal128(6, 2))),
        }
    ).set_axis(pd.Index(ROW[::-1] // 2, name="line"))


def with_gaps(frame):
    return frame.mask(np.random.default_rng(0).random(frame.shape) < 0.08)


def test_a_pandas_frame_keeps_its_index_dtypes_and_known_cells():
    frame = with_gaps(shop()).assign(month=pd.period_range("2020-01", periods=120, freq="M"), wait=pd.Timedelta(1))
    before = frame.copy()
    filled = ttita_sql.impute(frame, **QUICK)
    assert not filled.isna().any().any()
    pd.testing.assert_frame_equal(filled.mask(frame.isna().to_numpy()), before)
    pd.testing.assert_frame_equal(frame, before)


def test_polars_and_arrow_keep_their_types_and_get_the_same_fills():
    table = pa.Table.from_pandas(with_gaps(shop().drop(columns=["band", "floor", 2024])), preserve_index=False)
    frame = pl.from_arrow(table).cast({"size": pl.Enum(["small", "medium", "large"]), "wood": pl.Categorical})
    filled_table, filled_frame = ttita_sql.impute(table, **QUICK), ttita_sql.impute(frame, **QUICK)
    assert filled_table.schema.equals(table.schema, check_metadata=True) and filled_frame.schema == frame.schema
    assert filled_table["size"].chunk(0).dictionary.to_pylist() == ["small", "medium", "large", "unused"]
    assert not any(column.null_count for column in filled_table.columns)
    assert filled_frame.to_dicts() == filled_table.to_pylist()


def test_options_reach_training_and_filling():
    frame = pd.DataFrame({"x": ROW % 7, "hours": np.where(ROW % 10, ROW % 7 + 30, 999)}, index=ROW + 5)
    filled = ttita_sql.impute(frame, missing_values={"hours": 999}, fill_where="x < 4", details=True, **QUICK)
    assert filled.hours.dtype == frame.hours.dtype
    assert filled.hours_imputed.equals((frame.hours == 999) & (frame.x < 4))
    assert filled.hours[filled.hours_imputed].between(30, 36).all()


def test_options_may_be_written_as_numpy_and_pandas_give_them():
    frame = pd.DataFrame({0: ROW % 7, 1: np.where(ROW % 10, ROW % 7, np.nan).astype("float16")})
    filled = ttita_sql.impute(frame, 1, features=frame.columns[:1], kinds={0: "number"}, seed=np.int64(3), **QUICK)
    assert filled[1].notna().all() and filled.dtypes.equals(frame.dtypes)


def test_a_complete_frame_comes_back_as_a_copy():
    frame = shop()
    assert ttita_sql.impute(frame) is not frame and ttita_sql.impute(frame).equals(frame)


@pytest.mark.parametrize(
    "frame, options, message",
    [
        (shop(), {"efort": "fast"}, "Did you mean 'effort'"),
        (shop(), {"min_confidence": 2}, "from 0 to 1"),
        (shop(), {"target": "woods"}, "^There is no column 'woods'. Did you mean 'wood'\\?$"),
        (pd.DataFrame({"a": [1], "A": [2]}), {}, "2 columns named 'a'"),
        (pd.DataFrame({"a": [1, "x"]}), {}, "Column 'a'.*astype"),
        (pd.DataFrame({"a": [*ROW, None], "a_imputed": 1}), {"details": True, **QUICK}, "'a_imputed', which the frame"),
        (pl.LazyFrame({"a": [1]}), {}, "Collect a lazy frame"),
    ],
)
def test_bad_input_is_named(frame, options, message):
    with pytest.raises(TtitaError, match=re.compile(message, re.DOTALL)):
        ttita_sql.impute(frame, **options)


def test_a_regression_is_pooled_as_ttita_pool_does_it(con):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=120), "draw": ROW % 2})
    frame["y"] = (2 * frame.x + rng.normal(size=120)).mask(ROW % 5 == 0)
    draws = ttita_sql.impute(frame, draws=3, **QUICK)
    assert len(draws) == 3 and not draws[0].equals(draws[1]) and draws[2].draw.equals(frame.draw)
    fits = [smf.ols("y ~ x + draw", draw).fit() for draw in draws]
    pooled = ttita_sql.pool(fits)
    assert list(pooled.index) == ["Intercept", "x", "draw"]
    values = ", ".join(f"({fit.params['x']}, {fit.bse['x'] ** 2})" for fit in fits)
    expected = one(con, f"SELECT ttita_pool(q, u, df := 117) FROM (VALUES {values}) v(q, u)")
    assert pooled.loc["x"].to_dict() == pytest.approx(expected)
    with pytest.raises(TtitaError, match="some lack 'draw'"):
        ttita_sql.pool([*fits, smf.ols("y ~ x", frame).fit()])


def test_a_multinomial_fit_has_a_row_for_each_coefficient_and_outcome():
    frames = [pd.DataFrame({"x": np.random.default_rng(seed).normal(size=120), "y": ROW % 3}) for seed in range(2)]
    pooled = ttita_sql.pool(smf.mnlogit("y ~ x", frame).fit(disp=False) for frame in frames)
    assert len(pooled) == 4 and (pooled.low < pooled.high).all()


def test_connecting_imports_neither_pandas_nor_scikit_learn():
    code = "import sys, ttita_sql; ttita_sql.connect(); print('pandas' in sys.modules, 'sklearn' in sys.modules)"
    assert python(code).stdout == "False False\n"
