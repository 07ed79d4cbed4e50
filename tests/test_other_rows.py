"""The table form and views also fill from the source's own rows, and pass a series whole."""

import gc

import pytest
from helpers import error_of, noise, one, rows

import ttita_sql
from ttita_sql.database import held_fills, imputing
from ttita_sql.database.names import quote
from ttita_sql.imputer import filling

FAST = "effort := 'fast'"
ORDERS = f"""
    SELECT 'P-' || floor(60 * {noise("p")})::INT AS product, 1 + i % 5 AS quantity,
           if(i % 10 = 0, NULL, round(5 + 90 * {noise("c", "product")}, 2)) AS price,
           if(i % 12 = 0, NULL, 'maker' || floor(9999 * {noise("m", "product")})::INT || '@example.com') AS email
    FROM range(900) r(i)"""
REFRESH = "SELECT filled FROM ttita_materialize('orders', details := true) WHERE target = 'price'"


@pytest.fixture
def orders(con):
    rows(con, f"CREATE TABLE orders AS {ORDERS}")
    rows(con, f"CALL ttita_train('orders', missing_values := {{price: [-1]}}, {FAST})")
    return con


def test_a_new_key_is_filled_from_its_known_rows_only(orders):
    unknown = "('new', 1, -1, ' '), ('new', 1, 'nan', NULL), ('new', 1, 'inf', ''), ('new', 1, 'inf', '')"
    rows(orders, f"INSERT INTO orders VALUES ('new', 1, 123.45, 'a@example.com'), {unknown}, ('newer', 1, NULL, NULL)")
    sql = "SELECT price, price_method, email, email_method FROM ttita_impute('orders', details := true) OFFSET 901"
    coded, nan, _, _, stranger = rows(orders, sql)
    assert coded == (123.45, "lookup", " ", None) and nan == (123.45, "lookup", "a@example.com", "lookup")
    assert stranger[1] != "lookup" and stranger[2:] == (None, None)
    assert (
        one(
            orders,
            "SELECT max(ttita_impute('orders', 'email', r)) FROM orders r WHERE product = 'new' AND isnan(price)",
        )
        is None
    )


def test_a_refresh_redoes_the_cells_whose_evidence_changed(orders):
    rows(
        orders,
        f"INSERT INTO orders VALUES ('new', 1, NULL, 'a@example.com'), ('new', 2, NULL, 'a@example.com'); {REFRESH}",
    )
    new_prices = "SELECT DISTINCT price FROM orders_imputed WHERE product = 'new' AND price_imputed"
    rows(orders, "INSERT INTO orders VALUES ('new', 3, 7.5, 'a@example.com')")
    assert one(orders, REFRESH) == 2 and rows(orders, new_prices) == [(7.5,)]
    rows(orders, "INSERT INTO orders VALUES ('new', 4, 7.5, 'a@example.com')")
    assert one(orders, REFRESH) == 0
    rows(orders, "UPDATE orders SET price = 8 WHERE price = 7.5")
    assert rows(orders, new_prices) == [(7.5,)]
    assert one(orders, REFRESH) == 2 and rows(orders, new_prices) == [(8,)]
    live = "FROM ttita_impute('orders', details := true) ORDER BY ALL"
    assert rows(orders, "FROM orders_imputed ORDER BY ALL") == rows(orders, live)


@pytest.mark.parametrize("names", [("key_0", "g", "value", "rows"), ("key", "sent", "cells", "it's")])
def test_lookups_work_whatever_the_columns_are_called(con, names):
    rows(
        con,
        f"CREATE TABLE t AS FROM ({ORDERS}) AS o({quote(*names).replace('.', ', ')}); CALL ttita_train('t', {FAST})",
    )
    rows(
        con,
        "INSERT INTO t VALUES ('new', 1, 7.5, 'a@example.com'), ('new', 2, NULL, NULL); CALL ttita_materialize('t')",
    )
    for filled in ("ttita_impute('t')", "t_imputed", "ttita_impute('t', draws := 2)"):
        assert rows(con, f"SELECT DISTINCT #3, #4 FROM {filled} WHERE #1 = 'new'") == [(7.5, "a@example.com")]


def test_two_calls_in_one_query_keep_their_rows_apart(orders):
    call = "(WITH part AS (FROM orders WHERE quantity {}) FROM ttita_impute('part', model := 'orders'))"
    both = f"SELECT count(price) FROM ({call.format('< 3')} UNION ALL {call.format('>= 3')})"
    rows(orders, f"PREPARE twice AS {both}")
    assert [one(orders, sql) for sql in (both, "EXECUTE twice", "EXECUTE twice")] == [900] * 3
    assert rows(orders, call.format("< 0")) == []


def test_rules_and_choices_are_listed(orders):
    assert ("price", "lookup", 1.0, False) in rows(
        orders, "SELECT target, kind, holds, declared FROM ttita_rules('orders')"
    )
    listed = {row[0]: row[1:] for row in rows(orders, "SELECT target, predictors, derived_share FROM ttita_models()")}
    assert listed["email"] == ({}, 1) and sum(listed["price"][0].values()) == pytest.approx(1, abs=0.02)
    assert "Did you mean 'orders'" in error_of(orders, "FROM ttita_rules('order')")


def test_what_does_not_apply_is_listed_as_sql_that_holds(con):
    rows(con, """CREATE TABLE t AS SELECT if(i % 4 = 0, 'won''t ship', 'sent') AS status, i % 9 AS size,
                 if(i % 4 = 0 OR i % 13 = 1, NULL, hash(i) % 20) AS "days out" FROM range(400) r(i)""")  # fmt: skip
    rows(con, f"CALL ttita_train('t', {FAST})")
    ((rule, support),) = rows(con, "SELECT rule, support FROM ttita_rules('t') WHERE kind = 'not_applicable'")
    assert support == 100 and one(con, f"SELECT bool_and({rule}) FROM ttita_impute('t')")


def test_a_time_of_day_keeps_its_zone(con):
    rows(con, """CREATE TABLE t AS SELECT i % 9 AS x, if(i % 10 = 0, NULL, (10 + x) || ':00:00+05:30')::TIMETZ AS opens
                 FROM range(200) r(i)""")  # fmt: skip
    rows(con, f"CALL ttita_train('t', {FAST}); SET TimeZone = 'America/Lima'; CALL ttita_materialize('t')")
    for filled in ("ttita_impute('t')", "t_imputed", "(SELECT x, ttita_impute('t', 'opens', t) AS opens FROM t)"):
        assert one(con, f"SELECT bool_and(opens::VARCHAR = (10 + x) || ':00:00+05:30') FROM {filled}")


@pytest.mark.parametrize("source", ["t", "later", "(SELECT x + 1 AS x, y FROM t)", "(SELECT x::INT AS x, y FROM t)"])
def test_reading_ahead_changes_no_fill_and_saves_calls_of_the_model(con, monkeypatch, source):
    rows(con, f"""CREATE TABLE t AS SELECT 1000 * {noise("x")} AS x, if(i % 150 = 0, NULL, sin(x / 50) + {noise("e")}) AS y
                  FROM range(120000) r(i)""")  # fmt: skip
    rows(con, "CREATE TABLE later AS SELECT y, x / 2 AS x, 'new' AS note FROM t")
    rows(con, f"WITH few AS (FROM t LIMIT 1000) FROM ttita_train('few', model := 't', {FAST})")
    expected = rows(con, f"WITH s AS (FROM {source}) SELECT y FROM ttita_impute('s', model := 't')")
    batches, fill = [], filling.fill
    monkeypatch.setattr(filling, "fill", lambda *given: batches.append(len(given[1])) or fill(*given))
    assert rows(con, f"SELECT ttita_impute('t', 'y', r) FROM {source} r") == expected
    assert sum(batches) < 2 * 800 + 512 and (source not in ("t", "later") or len(batches) < 15)


def walks(entities, days):
    return f"""
        SELECT site, DATE '2020-01-01' + day::INT AS day,
               if({noise("m")} < 0.1, NULL, round(100 + sum({noise("s")} - 0.5) OVER (PARTITION BY site ORDER BY day), 3)) AS level
        FROM (SELECT 'site ' || s AS site, day, s * 10000 + day AS i FROM range({entities}) a(s), range({days}) b(day))
        ORDER BY {noise("o")}"""


@pytest.mark.parametrize(
    "entities, days, options",
    [(1, 5000, "period := 'day',"), (1, 5000, ""), (40, 150, "")],
    ids=["one", "found", "panel"],
)
def test_a_series_is_filled_the_same_in_any_batches_and_in_a_view(con, monkeypatch, entities, days, options):
    rows(con, f"CREATE TABLE t AS {walks(entities, days)}; CALL ttita_train('t', {options} {FAST})")
    assert one(con, "SELECT count(*) FROM ttita_rules('t') WHERE kind = 'series'") == 1
    queries = ["FROM ttita_impute('t') ORDER BY site, day", "FROM ttita_impute('t', draws := 2)"]
    whole = [rows(con, sql) for sql in queries]
    monkeypatch.setattr(imputing, "FIRST_BATCH_ROWS", 10)
    assert [rows(con, sql) for sql in queries] == whole
    rows(con, "CALL ttita_materialize('t')")
    assert rows(con, "FROM t_imputed ORDER BY site, day") == whole[0]

    gaps = one(con, "SELECT count(*) FROM t WHERE level IS NULL AND site = 'site 0'")
    rows(con, "INSERT INTO t VALUES ('site 0', '2019-12-31', 100)")
    assert one(con, "SELECT count(*) - count(level) FROM t_imputed") == 0  # until the refresh, the fills stay
    assert one(con, "SELECT filled FROM ttita_materialize('t')") == gaps
    added = "SELECT count(level) FROM ttita_impute('t', periods := ['2019-12-30']) WHERE day = '2019-12-30'"
    assert one(con, added) == entities


def test_a_found_series_takes_rows_that_do_not_fit_it(con):
    rows(con, f"CREATE TABLE t AS {walks(20, 100)}; CALL ttita_train('t', {FAST})")
    scalar = "SELECT ttita_impute('t', 'level', t) FROM t"
    assert rows(con, scalar) == rows(con, "SELECT level FROM ttita_impute('t')")
    rows(con, "INSERT INTO t VALUES ('site 1', NULL, NULL), (NULL, '2020-01-05', NULL), ('site 1', '2020-01-05', NULL)")
    with pytest.warns(UserWarning, match="'site' .1., 'day' .1."):
        assert one(con, "SELECT count(level) FROM ttita_impute('t')") == 2003
    rows(con, "CALL ttita_materialize('t')")
    assert one(con, "SELECT count(level) FROM t_imputed") == one(con, f"SELECT count(#1) FROM ({scalar})") == 2003


@pytest.mark.parametrize(
    "source",
    [
        "FROM long",
        "FROM stream",
        "FROM long WHERE i < 100000 UNION ALL FROM long WHERE i >= 100000",
        "SELECT * REPLACE (unnest([i]) AS i) FROM (FROM long ORDER BY -i) ORDER BY i",
    ],
    ids=["table", "stream", "union", "sorted"],
)
@pytest.mark.parametrize("keeps_order", [True, False])
def test_many_rows_come_back_in_order_with_their_own_fills(con, monkeypatch, source, keeps_order):
    """The table form has no final sort, and DuckDB plans each of these sources in another way."""
    monkeypatch.setattr(held_fills, "BLOCK_CELLS", 5_000)
    rows(
        con,
        f"""SET threads = 4;
        CREATE TABLE long AS SELECT i, i % 97 AS code, if(hash(i) % 3 = 0, NULL, 'name ' || code) AS name FROM range(300000) r(i);
        CREATE TABLE few AS SELECT code, name FROM long LIMIT 2000; CALL ttita_train('few', {FAST})""",
    )
    con.register("stream", con.table("long").to_arrow_table().to_reader(10_000))
    rows(con, f"SET preserve_insertion_order = {keeps_order}")
    rows(con, f"CREATE TABLE kept AS WITH source AS ({source}) FROM ttita_impute('source', model := 'few')")
    assert one(con, "SELECT count(*) FROM kept WHERE i = rowid AND name = 'name ' || code") == 300_000


def test_details_draws_and_added_periods_do_not_depend_on_how_fills_are_held(con, monkeypatch):
    rows(con, f"CREATE TABLE t AS {walks(40, 150)}; CALL ttita_train('t', entity := 'site', period := 'day', {FAST})")
    options = ["details := true", "details := true, draws := 3", "periods := ['2019-12-30']"]
    whole = [rows(con, f"FROM ttita_impute('t', {each})") for each in options]
    monkeypatch.setattr(held_fills, "BLOCK_CELLS", 700)
    monkeypatch.setattr(held_fills, "FEWEST_BLOCK_ROWS", 1)
    assert [rows(con, f"FROM ttita_impute('t', {each})") for each in options] == whole


def test_rules_that_go_first_leave_the_same_fills(con, monkeypatch):
    rows(
        con,
        f"""CREATE TABLE t AS SELECT if({noise("c")} < 0.05, NULL, i % 97) AS code, {noise("x")} AS x,
                   if({noise("m")} < 0.4, NULL, 'name ' || i % 97 % 11) AS name FROM range(3000) r(i);
            CALL ttita_train('t', {FAST})""",
    )
    queries = ["FROM ttita_impute('t', details := true)", "FROM ttita_impute('t', draws := 2)"]
    whole = [rows(con, sql) for sql in queries]
    monkeypatch.setattr(filling, "_rules_go_first", lambda *_: True)
    assert [rows(con, sql) for sql in queries] == whole


def test_two_calls_on_one_source_keep_their_own_fills(line):
    first, second = (f"FROM ttita_impute('line', draws := 1, seed := {seed})" for seed in (1, 2))
    apart = rows(line, first) + rows(line, second)
    assert rows(line, f"({first}) UNION ALL ({second})") == apart


def test_a_reader_can_outlive_its_connection(orders):
    cursor = orders.cursor()
    ttita_sql.register(cursor)
    many = "WITH many AS (SELECT orders.* FROM orders, range(1000)) SELECT price FROM ttita_impute('many', model := 'orders')"
    reader = cursor.sql(many).to_arrow_reader(10_000)
    del cursor
    gc.collect()
    assert sum(len(batch) - batch["price"].null_count for batch in reader) == 900_000
