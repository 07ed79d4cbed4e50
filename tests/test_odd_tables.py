import datetime as dt

import pyarrow as pa
from helpers import SMALL, UNTRAINED, error_of, noise, one, rows
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import ttita_sql
from ttita_sql.predictors import passes
from ttita_sql.predictors.transformer import probing


def test_five_hundred_columns(con):
    columns = ", ".join(f"nullif((i * {n + 1}) % 11, {0 if n < 3 else -1}) AS c{n}" for n in range(500))
    rows(
        con,
        f"CREATE TABLE t AS SELECT {columns} FROM range(40) r(i); CALL ttita_train('t', {UNTRAINED}); CALL ttita_materialize('t')",
    )
    assert (
        one(con, "SELECT count(c0 + c1 + c2) FROM ttita_impute('t')")
        == one(con, "SELECT count(c0 + c1 + c2) FROM t_imputed")
        == 40
    )


def test_the_targets_of_a_wide_table_are_scored_in_few_passes(con, monkeypatch):
    encoded, predict = [], probing.predict_cells
    monkeypatch.setattr(probing, "predict_cells", lambda *given: encoded.append(len(given[2])) or predict(*given))
    columns = ", ".join(f"if({noise(n)} > 0.05, (i * {n + 1}) % 11, NULL) AS c{n}" for n in range(70))
    rows(con, f"CREATE TABLE t AS SELECT {columns} FROM range(100) r(i); CALL ttita_train('t', {UNTRAINED})")
    assert max(encoded) <= 100 * passes.MIN_PASSES
    assert one(con, "SELECT max(size_bytes) FROM ttita_models()") < 1_000_000
    assert one(con, "SELECT count(c0 + c69) FROM ttita_impute('t', draws := 1)") == 100


def test_too_many_columns_are_refused(con):
    columns = ", ".join(f"nullif(i, {n}) AS c{n}" for n in range(1001))
    assert "at most 1,000 columns" in error_of(
        con, f"WITH t AS (SELECT {columns} FROM range(30) r(i)) FROM ttita_train('t')"
    )


def test_twenty_rows_whose_only_column_is_the_target(con):
    for name, value in {"number": "i", "label": "'k' || i % 2", "words": "'A note about ' || i"}.items():
        rows(
            con,
            f"CREATE TABLE {name} AS SELECT if(i > 0, {value}, NULL) AS y FROM range(21) r(i); CALL ttita_train('{name}', {UNTRAINED})",
        )
        assert one(con, f"SELECT count(y) FROM ttita_impute('{name}')") == 21
        assert one(con, f"SELECT count(*) FROM ttita_evaluate('{name}', {UNTRAINED})") > 0


def test_a_ten_megabyte_cell_and_unusual_characters(con):
    odd = "'👩‍👩‍👧 שלום ' || chr(0) || i"
    rows(
        con,
        f"""CREATE TABLE t AS SELECT if(i < 2, repeat('x', 10_000_000), {odd}) AS body,
                  CASE WHEN i = 1 THEN repeat('ab ', 3_000_000) WHEN i % 5 > 0 THEN {odd} END AS title FROM range(60) r(i)""",
    )
    rows(con, f"CALL ttita_train('t', {UNTRAINED})")
    filled, given = rows(con, "FROM ttita_impute('t')"), rows(con, "FROM t")
    assert all(after[1] and before in (after, (after[0], None)) for before, after in zip(given, filled, strict=True))


def test_a_huge_outlier_in_a_table_sorted_by_its_target(con):
    rows(
        con,
        f"""CREATE TABLE t AS SELECT {noise("x")} AS x, CASE WHEN i = 1 THEN 1e15 WHEN i % 10 > 0 THEN exp(3 * x) END AS y
                  FROM range(2000) r(i) ORDER BY y""",
    )
    rows(con, f"CALL ttita_train('t', {SMALL})")
    assert one(con, "SELECT median(abs(y - exp(3 * x))) FROM ttita_impute('t', details := true) WHERE y_imputed") < 1


VALUES = {
    pa.int8(): st.integers(-128, 127),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float64(): st.floats(allow_nan=False),
    pa.float32(): st.floats(allow_nan=False, width=32),
    pa.decimal128(9, 3): st.decimals(-999_999, 999_999, places=3),
    pa.bool_(): st.booleans(),
    pa.string(): st.text(max_size=12),
    pa.date32(): st.dates(),
    pa.timestamp("us"): st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2200, 1, 1)),
    pa.time64("us"): st.times(),
    pa.binary(): st.binary(max_size=4),
    pa.list_(pa.string()): st.lists(st.text(max_size=4), max_size=2),
}


@st.composite
def tables(draw):
    names = draw(st.lists(st.text("abR_ '\"é.", min_size=1, max_size=4), min_size=1, max_size=4, unique_by=str.lower))
    columns = {"target": pa.array([None, 1, 2, 3] * 12)}
    for name in names:
        arrow_type = draw(st.sampled_from(list(VALUES)))
        pool = draw(st.lists(VALUES[arrow_type], min_size=2, max_size=6))
        columns[name] = pa.array(draw(st.permutations(([None, *pool] * 16)[:48])), arrow_type)
    return pa.table(columns)


@settings(max_examples=20, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
@given(tables())
def test_observed_cells_types_and_order_stay_and_all_forms_agree(table):
    with ttita_sql.connect() as con:
        con.register("given", table)
        rows(con, f"CREATE TABLE t AS FROM given; CALL ttita_train('t', {UNTRAINED}); CALL ttita_materialize('t')")
        rows(con, "CREATE TABLE done AS FROM ttita_impute('t')")
        assert rows(con, "DESCRIBE done") == rows(con, "DESCRIBE t")
        done = con.table("done").to_arrow_table()
        for name in table.column_names:
            assert done[name].filter(table[name].is_valid()).to_pylist() == table[name].drop_null().to_pylist()
        for (name,) in rows(con, "SELECT target FROM ttita_models()"):
            scalar = con.sql("SELECT ttita_impute('t', ?, t) FROM t", params=[name]).to_arrow_table()
            assert scalar.column(0).to_pylist() == done[name].to_pylist()
        assert rows(con, "FROM done EXCEPT ALL FROM t_imputed") == []
