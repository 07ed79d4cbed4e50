import pytest
from helpers import SMALL, UNTRAINED, error_of, noise, one, pick, rows


@pytest.mark.parametrize(
    "name, value, kind",
    [
        ("price", "i * 1.5", "number"),
        ("salary", "30000 + 5000 * (i % 9)", "number"),
        ("zip", "10000 + i", "category"),
        ("area", "[10001, 94107, 60614, 30303, 73301, 98101][1 + i % 6]", "category"),
        ("CustomerID", "i % 40", "key"),
        ("day", "DATE '2020-01-01' + i::INT", "time"),
        ("clock", "TIME '08:00:00' + to_minutes(i)", "time"),
        ("flag", "i % 2 = 0", "category"),
        ("colour", "'shade ' || i % 50", "category"),
        ("telephone", "if(i % 2 = 0, 'yes', 'none')", "category"),
        ("remark", "'Arrived after ' || i || ' days'", "text"),
        ("poem", "chr(20000 + i::INT) || chr(21000 + i::INT)", "text"),
        ("token", "md5(i::VARCHAR)::UUID", "key"),
        ("contact", "'u' || i % 30 || '@example.com'", "key"),
        ("reach", "'(415) 555-' || 1000 + i", "key"),
        ("home", "i + 1 || ' Elm Street, Leeds'", "key"),
        ("link", "'https://example.com/' || i % 30", "key"),
        ("name", f"{pick('a', 'Ann', 'Bo', 'Cy')} || ' ' || {pick('b', 'Lee', 'Ng', 'Roy')}", "key"),
        ("last_name", pick("b", "Lee", "Ng", "Roy", "Diaz", "Wu"), "key"),
        ("part", "'XK-' || i", "key"),
        ("bytes", "'x'::BLOB", "other"),
        ("tags", "['a', 'b']", "other"),
        ("nested", "union_value(n := i)", "other"),
    ],
)
def test_kind_is_inferred(con, name, value, kind):
    assert (
        one(con, f"WITH t AS (SELECT {value} AS {name} FROM range(400) r(i)) SELECT kind FROM ttita_missing('t')")
        == kind
    )


TYPES = {
    "TINYINT": "x * 100",
    "UBIGINT": "18446744073709551615::UBIGINT - ((1 - x) * 1e18)::UBIGINT",
    "HUGEINT": "(x * 1e30)::HUGEINT",
    "DECIMAL(38,10)": "x * 1e27",
    "DECIMAL(4,2)": "least(99.99, x * 120)",
    "FLOAT": "x",
    "DOUBLE": "(2 * x - 1) * 1e308",
    "DATE": "DATE '1960-01-01' + (x * 30000)::INT",
    "TIMESTAMP": "TIMESTAMP '2020-01-01' + to_hours((x * 9000)::INT)",
    "TIMESTAMP_S": "TIMESTAMP '2020-01-01' + to_hours((x * 9000)::INT)",
    "TIMESTAMP_NS": "TIMESTAMP '2020-01-01' + to_hours((x * 9000)::INT)",
    "TIMESTAMPTZ": "TIMESTAMP '2020-01-01' + to_hours((x * 9000)::INT)",
    "TIME": "TIME '06:00:00' + to_minutes((x * 600)::INT)",
    "BOOLEAN": "x > 0.5",
    "ENUM('S', 'L')": "if(x > 0.5, 'L', 'S')",
}


def test_every_type_is_kept_filled_and_learned(con):
    columns = ", ".join(
        f"if({noise(n)} < 0.1, NULL, ({value})::{t}) AS c{n}" for n, (t, value) in enumerate(TYPES.items())
    )
    rows(
        con,
        f"SET TimeZone = 'Asia/Kolkata'; CREATE TABLE t AS SELECT {noise('x')} AS x, {columns}, [i] AS other FROM range(500) r(i)",
    )
    assert all(
        score < baseline if metric == "rmse" else score >= baseline
        for metric, score, baseline in rows(
            con, "SELECT metric, score, baseline_score FROM ttita_train('t', effort := 'fast')"
        )
    )
    rows(con, "CREATE TABLE done AS FROM ttita_impute('t'); CALL ttita_materialize('t', details := true)")
    assert rows(con, "DESCRIBE done") == rows(con, "DESCRIBE t")
    for n in range(len(TYPES)):
        ends = f"SELECT min(c{n})::VARCHAR, max(c{n})::VARCHAR FROM"
        assert rows(con, f"{ends} done") == rows(con, f"{ends} t_imputed")
        # Up to x = 0.8 every column rises with it, so a fill lies between the known values a little way off.
        is_out_of_order = f"t.x < done.x - 0.1 AND t.c{n} > done.c{n} OR t.x > done.x + 0.1 AND t.c{n} < done.c{n}"
        assert one(con, f"SELECT count(*) FROM done, t WHERE done.x < 0.8 AND ({is_out_of_order})") == 0
        assert one(con, f"SELECT count(c{n}) FROM done") == 500
        assert one(con, f"SELECT list(ttita_impute('t', 'c{n}', t)) = (SELECT list(c{n}) FROM done) FROM t")


def test_blanks_and_infinities_are_kept_and_not_learned(con):
    rows(
        con,
        """CREATE TABLE t AS SELECT i % 9 AS x,
                 CASE i % 9 WHEN 0 THEN NULL WHEN 1 THEN 'a' ELSE ' ' END AS label,
                 CASE i % 9 WHEN 0 THEN 'nan' WHEN 1 THEN '5' ELSE 'inf' END::DOUBLE AS y,
                 CASE i % 9 WHEN 0 THEN NULL WHEN 1 THEN '2020-05-05' ELSE 'infinity' END::DATE AS day FROM range(270) r(i)""",
    )
    rows(con, f"CALL ttita_train('t', {UNTRAINED})")
    filled = rows(con, "SELECT label, y, day::VARCHAR FROM ttita_impute('t') LIMIT 3")
    assert filled == [("a", 5, "2020-05-05"), ("a", 5, "2020-05-05"), (" ", float("inf"), "infinity")]


def test_stray_spaces_do_not_split_a_label(con):
    # Each spelling of oak is rarer than elm, and together they are commoner.
    rows(
        con,
        f"""CREATE TABLE t AS SELECT 1 AS x, ['oak ', 'oak ', 'oak', ' oak', 'elm', 'elm', 'elm', NULL][1 + i % 8] AS wood
            FROM range(400) r(i); CALL ttita_train('t', {UNTRAINED})""",
    )
    assert dict(rows(con, "SELECT wood, count(*) FROM ttita_impute('t') GROUP BY ALL")) == {
        "oak ": 150,
        "oak": 50,
        " oak": 50,
        "elm": 150,
    }


def test_fifty_thousand_labels(con):
    rows(
        con,
        "CREATE TABLE t AS SELECT i % 7 AS x, if(i % 1000 = 0, NULL, 'L' || i // 3) AS label FROM range(150000) r(i)",
    )
    assert rows(con, f"SELECT kind FROM ttita_train('t', {UNTRAINED})") == [("category",)]
    assert one(con, "SELECT count(*) FROM ttita_impute('t') WHERE label IN (SELECT label FROM t)") == 150_000


def test_labels_seen_only_in_held_out_rows(con):
    rows(con, "CREATE TABLE t AS SELECT i % 3 AS x, if(i > 0, 'L' || i, NULL) AS label FROM range(60) r(i)")
    rows(con, f"CALL ttita_train('t', kinds := {{label: 'category'}}, {UNTRAINED})")
    assert one(con, "SELECT label FROM ttita_impute('t')").startswith("L")


def test_a_column_that_cannot_be_learned_gets_the_trivial_fill(con):
    rows(
        con, f"CREATE TABLE t AS SELECT {noise('a')} AS x, if(i % 5 = 0, NULL, {noise('b')}) AS y FROM range(400) r(i)"
    )
    rows(con, f"CALL ttita_train('t', {SMALL})")
    assert rows(con, "SELECT score = baseline_score, note LIKE 'Filled with the mean%' FROM ttita_models()") == [
        (True, True)
    ]
    fills = rows(con, "SELECT DISTINCT y FROM ttita_impute('t', details := true) WHERE y_imputed")
    assert fills == [(round(one(con, "SELECT avg(y) FROM t"), 4),)]


def test_missing_value_codes_are_suggested_and_remembered(con):
    rows(
        con,
        """CREATE TABLE t AS SELECT i % 40 AS x, if(i % 7 = 0, 999, x) AS hours,
                 if(i % 9 = 0, 'n/a', 'k' || i % 3) AS kind FROM range(300) r(i)""",
    )
    notes = dict(rows(con, "SELECT column_name, note FROM ttita_missing('t')"))
    assert notes["x"] is None and "'999'" in notes["hours"] and "'n/a'" in notes["kind"]
    rows(con, f"CALL ttita_train('t', missing_values := {{HOURS: [999], kind: 'n/a'}}, {UNTRAINED})")
    assert rows(con, "SELECT max(hours), max(kind) FROM ttita_impute('t')") == [(39, "k2")]
    assert one(con, "SELECT max(ttita_impute('t', 'hours', t)) FROM t") == 39


def test_a_group_that_never_has_the_value_is_filled_only_on_request(con):
    rows(
        con,
        """CREATE TABLE t AS SELECT if(i % 3 = 0, 'open', 'closed') AS status,
                 if(status = 'open' OR i % 10 = 1, NULL, i % 20) AS days FROM range(600) r(i)""",
    )
    assert "status is 'open'" in one(con, "SELECT note FROM ttita_missing('t') WHERE column_name = 'days'")
    rows(con, f"CALL ttita_train('t', {UNTRAINED})")
    assert one(con, "SELECT count(days) FROM ttita_impute('t')") == 400
    rows(con, f"CALL ttita_train('t', 'days', {UNTRAINED})")
    assert one(con, "SELECT count(days) FROM ttita_impute('t')") == 600


def test_features_and_exclude_choose_the_inputs(con):
    rows(
        con,
        "CREATE TABLE t AS SELECT i % 2 a, i % 3 b, i % 5 c, NULL::INT empty, i AS id, nullif(i % 7, 0) y FROM range(99) r(i)",
    )
    for model, option in enumerate(["seed := 0", "features := ['B']", "exclude := 'a'"]):
        rows(con, f"CALL ttita_train('t', model := 'm{model}', {option}, {UNTRAINED})")
    assert rows(con, "SELECT inputs FROM ttita_models()") == [(["a", "b", "c"],), (["b"],), (["b", "c"],)]
    assert "kinds" in error_of(con, "CALL ttita_train('t', 'id')")


@pytest.mark.parametrize("condition", ["'x < 20 -- small ones'", "{Y: 'x < 20'}"])
def test_fill_where_leaves_other_rows(line, condition):
    left = rows(
        line, f"SELECT DISTINCT x FROM ttita_impute('line', fill_where := {condition}) WHERE y IS NULL ORDER BY x"
    )
    assert left == [(20,), (30,), (40,)]


def test_max_seconds_cuts_training_short_and_still_stores(con):
    rows(con, "CREATE TABLE t AS SELECT i % 9 AS x, nullif(i % 7, 0) AS y FROM range(99) r(i)")
    rows(con, "CALL ttita_train('t', max_seconds := 0.3, options := {steps: 100000000})")
    assert one(con, "SELECT count(y) FROM ttita_impute('t')") == 99


def test_five_known_values_are_enough_but_for_text(con):
    rows(
        con,
        "CREATE TABLE t AS SELECT i % 9 AS x, if(i < 5, i, NULL) AS y, if(i < 19, 'Note ' || i, NULL) AS note FROM range(25) r(i)",
    )
    rows(con, "CALL ttita_train('t')")
    assert rows(con, "SELECT count(y), count(note) FROM ttita_impute('t')") == [(25, 19)]


def test_fills_lie_on_their_columns_grids(con):
    rows(
        con,
        f"""CREATE TABLE t AS SELECT if(rowid % 10 = 0, NULL, COLUMNS(*)) AS '\\0' FROM (
                SELECT strftime(DATE '2023-11-01' + (120 * {noise("a")})::INT, '%Y%m%d')::INT AS day,
                       if({noise("b")} < 0.3, DATE '9999-12-31', DATE '2024-01-01' + i::INT) AS valid_to,
                       round({noise("c")})::DOUBLE AS flag, i AS rowid FROM range(300) r(i));
            CALL ttita_train('t', exclude := 'rowid')""",
    )
    holds = "try_strptime(day::VARCHAR, '%Y%m%d') IS NOT NULL AND year(valid_to) IN (2024, 9999) AND flag IN (0, 1)"
    assert one(con, f"SELECT count(*) FROM ttita_impute('t') WHERE {holds}") == 300
    assert 0.3 < one(con, "SELECT flag FROM ttita_impute('t', rounded := false)") < 0.7
