import duckdb
import pytest
from helpers import LINE, PANEL, UNTRAINED, error_of, make_line, one, rows

import ttita_sql

REFRESH = "SELECT filled, reused, left_null FROM ttita_materialize('line'{})"


def fills_tables(con):
    return rows(con, "SELECT table_name FROM duckdb_tables() WHERE table_name LIKE 'fills%'")


def test_a_refresh_predicts_only_what_changed_and_drops_the_rest(con):
    make_line(con, UNTRAINED)
    assert rows(con, REFRESH.format("")) == [(50, 0, 0)]
    assert rows(con, REFRESH.format("")) == [(0, 50, 0)]
    assert rows(con, "FROM line_imputed ORDER BY ALL") == rows(con, "FROM ttita_impute('line') ORDER BY ALL")
    rows(con, "UPDATE line SET x = 77 WHERE rowid = 0; UPDATE line SET y = -1 WHERE x = 10")
    assert rows(con, "SELECT DISTINCT x, y FROM line_imputed WHERE x IN (10, 77) ORDER BY x") == [(10, -1), (77, None)]
    assert rows(con, REFRESH.format("")) == [(1, 39, 0)]
    ((fills,),) = fills_tables(con)
    assert one(con, f"SELECT count(*) FROM _ttita.{fills}") == one(
        con, "SELECT count(DISTINCT (x, grp)) FROM line WHERE y IS NULL"
    )


def test_a_new_version_or_new_options_refill_everything(con):
    make_line(con, UNTRAINED)
    rows(con, f"CALL ttita_materialize('line'); CALL ttita_train('line', seed := 1, {UNTRAINED})")
    assert rows(con, REFRESH.format("")) == [(50, 0, 0)]
    options = ", details := true, fill_where := 'x > 0'"
    assert rows(con, REFRESH.format(options)) == [(40, 0, 10)]
    assert rows(con, "FROM line_imputed ORDER BY ALL") == rows(con, f"FROM ttita_impute('line'{options}) ORDER BY ALL")
    assert len(fills_tables(con)) == 1


def test_a_panel_refills_the_changed_entity(con):
    rows(con, f"CREATE TABLE t AS SELECT person, month, hours FROM ({PANEL})")
    rows(con, f"CALL ttita_train('t', entity := 'person', period := 'month', {UNTRAINED}); CALL ttita_materialize('t')")
    person, gaps = rows(con, "SELECT person, count(*) FROM t WHERE hours IS NULL GROUP BY 1 ORDER BY 2 DESC, 1")[0]
    rows(con, f"UPDATE t SET hours = hours + 1 WHERE person = {person}")
    assert one(con, "SELECT count(*) - count(hours) FROM t_imputed") == gaps
    assert one(con, "SELECT filled FROM ttita_materialize('t')") == gaps
    assert rows(con, "SELECT hours::FLOAT FROM t_imputed ORDER BY person, month") == rows(
        con, "SELECT hours::FLOAT FROM ttita_impute('t') ORDER BY person, month"
    )


def test_the_view_of_an_attached_file_opens_renamed_in_any_zone_without_the_package(con, tmp_path):
    table = f"SELECT *, TIMESTAMPTZ '2020-01-01 00:00:00+00' + to_hours(x) AS seen, [grp] AS tags FROM ({LINE})"
    rows(
        con,
        f"SET TimeZone = 'Asia/Tokyo'; ATTACH '{tmp_path}/a.duckdb' AS a; CREATE SCHEMA a.s; CREATE TABLE a.s.line AS {table}",
    )
    rows(con, f"CALL ttita_train('a.s.line', {UNTRAINED})")
    assert one(con, "CALL ttita_materialize('a.s.line')") == "a.s.line_imputed"
    rows(con, "DETACH a")
    with duckdb.connect((tmp_path / "a.duckdb").rename(tmp_path / "b.duckdb"), read_only=True) as reader:
        assert one(reader, "SET TimeZone = 'America/Lima'; SELECT count(y) FROM s.line_imputed") == 500


@pytest.mark.parametrize(
    "setup, source, message",
    [
        ("CREATE TEMP TABLE t AS FROM line;", "t", "cannot refer"),
        ("WITH t AS (FROM line)", "t", "cannot refer"),
        ("CREATE TABLE t AS FROM line; WITH t AS (FROM main.t LIMIT 9)", "t", "CTE"),
        ("CREATE VIEW t AS FROM line; WITH t AS (FROM main.t LIMIT 9)", "t", "CTE"),
        ("BEGIN; CREATE TABLE t AS FROM line;", "t", "committed"),
        ("CREATE TABLE line_imputed AS SELECT 1;", "line", "did not create"),
        ("CALL ttita_materialize('line'); CREATE OR REPLACE VIEW line_imputed AS SELECT 1;", "line", "did not create"),
    ],
)
def test_what_cannot_be_stored_or_replaced_is_refused(con, setup, source, message):
    make_line(con, UNTRAINED)
    assert message in error_of(con, f"{setup} FROM ttita_materialize('{source}', model := 'line')")


def test_a_failed_refresh_leaves_the_view_as_it_was():
    with ttita_sql.connect() as con:
        make_line(con, UNTRAINED)
        rows(con, "CALL ttita_materialize('line', view_name := 'done')")
        before, tables = rows(con, "FROM done ORDER BY ALL"), fills_tables(con)
        assert "nowhere" in error_of(con, "CALL ttita_materialize('line', view_name := 'nowhere.done', seed := 1)")
        assert (rows(con, "FROM done ORDER BY ALL"), fills_tables(con)) == (before, tables)


def test_a_view_over_a_variable_is_a_source(con):
    make_line(con, UNTRAINED)
    rows(con, "SET VARIABLE least = {x: 40, note: 'it''s'}; SET VARIABLE nothing = NULL")
    rows(con, "CREATE VIEW big AS FROM line WHERE x >= getvariable('least').x")
    assert rows(con, "SELECT filled, left_null FROM ttita_materialize('big', model := 'line')") == [(10, 0)]
    assert one(con, "SELECT count(y) FROM big_imputed") == 100


def test_a_condition_is_decided_by_the_refresh_and_not_by_the_reader(con):
    make_line(con, UNTRAINED)
    rows(con, "ALTER TABLE line ADD seen TIMESTAMPTZ; UPDATE line SET seen = to_timestamp(3600 * rowid)")
    options = ", fill_where := 'hour(seen) < getvariable(''noon'')'"
    for zone, noon in (("Asia/Tokyo", 12), ("America/Lima", 12), ("America/Lima", 3)):
        rows(con, f"SET TimeZone = '{zone}'; SET VARIABLE noon = {noon}")
        rows(con, REFRESH.format(options))
        expected = rows(con, f"SELECT epoch(seen), y FROM ttita_impute('line'{options})")
        assert 450 < sum(y is not None for _, y in expected) < 500
        rows(con, "SET TimeZone = 'Europe/Berlin'; RESET VARIABLE noon")
        assert rows(con, "SELECT epoch(seen), y FROM line_imputed ORDER BY 1") == expected


@pytest.mark.skipif(duckdb.__version__ < "2", reason="the type is new in DuckDB 2.0")
def test_nanosecond_timestamps_keep_their_fills_in_another_zone(con):
    rows(con, f"CREATE TABLE line AS SELECT *, to_timestamp(x)::TIMESTAMPTZ_NS AS seen FROM ({LINE})")
    rows(con, f"CALL ttita_train('line', {UNTRAINED}); CALL ttita_materialize('line'); SET TimeZone = 'Asia/Tokyo'")
    assert one(con, "SELECT count(y) FROM line_imputed") == 500


@pytest.mark.parametrize("name", ["sales", "_ttita"])
@pytest.mark.parametrize("view_name", [None, "{}.done"])
def test_a_schema_may_have_its_files_name(tmp_path, name, view_name):
    with ttita_sql.connect(tmp_path / f"{name}.duckdb") as con:
        source = f"{name}.{name}.line"
        rows(con, f"CREATE SCHEMA {name}; CREATE TABLE {source} AS {LINE}; CALL ttita_train('{source}', {UNTRAINED})")
        view = one(con, f"CALL ttita_materialize('{source}', view_name := ?)", view_name and view_name.format(name))
        assert one(con, f"SELECT count(y) FROM {view}") == 500
