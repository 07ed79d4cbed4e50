"""What a source may be, and the errors for what it may not."""

import duckdb
import pandas as pd
import polars as pl
import pytest
from helpers import LINE, PANEL, UNTRAINED, error_of, make_line, one, rows

import ttita_sql


def test_every_source_that_from_finds(con, tmp_path):
    make_line(con, UNTRAINED)
    expected, path = rows(con, "FROM ttita_impute('line')"), str(tmp_path / "it's.parquet")
    con.table("line").write_parquet(path)
    con.register("pandas_frame", con.table("line").df())
    con.register("polars_frame", pl.from_arrow(con.table("line").to_arrow_table()))
    rows(con, """BEGIN; CREATE SCHEMA s; CREATE TABLE s."My T" AS FROM line; CREATE TEMP VIEW v AS FROM line""")
    for source in (path, "pandas_frame", "polars_frame", 's."My T"', "v"):
        assert rows(con, "FROM ttita_impute(?, model := 'line')", source) == expected


def test_names_bind_in_any_case_and_keep_the_sources_spelling(line):
    result = line.execute(
        """WITH t AS (SELECT y AS "Y", 1 AS extra, grp AS "GRP", x FROM line) FROM ttita_impute('t', model := 'LINE')"""
    )
    assert [column[0] for column in result.description] == ["Y", "extra", "GRP", "x"]
    assert [row[0] for row in result.fetchall()] == [y for (y,) in rows(line, "SELECT y FROM ttita_impute('line')")]


def test_names_and_values_stay_text(con):
    name, code = "y'); DROP TABLE t; --\"{}$x\\0", "'); DROP TABLE t; --"
    con.register("frame", pd.DataFrame({"position": [1, 2] * 30, "cells": 1, name: ["a", "b", code] * 20}))
    rows(con, "CREATE TABLE t AS FROM frame")
    con.execute(f"CALL ttita_train('t', ?, missing_values := ?, {UNTRAINED})", [name, {name: [code]}]).fetchall()
    rows(con, "CALL ttita_materialize('t')")
    for source in ("ttita_impute('t')", "t_imputed"):
        assert {row[2] for row in rows(con, f"FROM {source}")} <= {"a", "b"}


def test_models_are_named_after_their_source(con):
    rows(con, f"CREATE SCHEMA s; CREATE TABLE s.Line AS {LINE}; CREATE TABLE line AS {LINE}")
    names = [one(con, f"CALL ttita_train(?, {UNTRAINED})", source) for source in ("S.line", 'memory.main."LINE"')]
    assert names == ["s.line", "line"]


@pytest.mark.parametrize(
    "sql, named",
    [
        ("FROM ttita_impute('line', model := 'lien')", "Did you mean 'line'"),
        ("FROM ttita_impute('line', 'x')", "target of model 'line' named 'x'"),
        ("FROM ttita_impute('line', version := 7)", "no version 7"),
        ("FROM ttita_impute('line', effort := 'fsat')", "Did you mean 'fast'"),
        ("FROM ttita_impute('line', device := 'cuda:99')", "no device"),
        ("FROM ttita_impute('line', min_confidence := 90)", "from 0 to 1"),
        ("FROM ttita_impute('line', periods := [1])", "needs a panel"),
        ("FROM ttita_impute('line', fill_where := 'true; DROP TABLE line')", "one SQL expression"),
        ("FROM ttita_impute('line', fill_where := 'true) OR (true')", "one SQL expression"),
        ("FROM ttita_impute('line', fill_where := 'true FROM line')", "one SQL expression"),
        ("WITH t AS (SELECT x, y FROM line WHERE y > 0) FROM ttita_impute('t', model := 'line')", "'grp'"),
        ("WITH t AS (SELECT x, grp FROM line) FROM ttita_impute('t', model := 'line')", '"y"'),
        ("WITH t AS (SELECT 'big' AS x, grp, y FROM line) FROM ttita_impute('t', model := 'line')", "'x'"),
        (
            "WITH t AS (SELECT current_date AS x, grp, y FROM line) FROM ttita_impute('t', model := 'line')",
            "'x' was a number",
        ),
        ("SELECT ttita_impute('line', 'y', {y: y, x: x}) FROM line", "'grp'"),
        ("SELECT ttita_impute(grp, 'y', line) FROM line", "constants"),
        ("CALL ttita_train('line', 'grop')", "Did you mean 'grp'"),
        ("CALL ttita_train('line', kinds := {x: 'numbr'})", "Did you mean 'number'"),
        ("CALL ttita_train('line', kinds := {grp: 'number'})", "'grp'"),
        ("CALL ttita_train('line', options := {epoch: 1})", "Did you mean 'epochs'"),
        ("CALL ttita_train('line', missing_values := {y: 'n/a'})", "'y'"),
        ("CALL ttita_train('line', entity := 'grp')", "needs period too"),
        ("WITH t AS (FROM line LIMIT 4) FROM ttita_train('t', 'y')", "only 3 known values"),
        ("WITH t AS (FROM line LIMIT 0) FROM ttita_train('t', 'y')", "only 0 known values"),
        ("WITH t AS (FROM line WHERE y > 0) FROM ttita_train('t')", "No cell is missing"),
        ("CALL ttita_drop('lien')", "Did you mean 'line'"),
    ],
)
def test_errors_name_the_cause_and_lose_nothing(line, sql, named):
    assert named in error_of(line, sql)
    assert rows(line, "SELECT model, version FROM ttita_models()") == [("line", 1)]


def test_registering_is_repeatable_and_survives_a_rollback():
    with duckdb.connect() as con:
        con.execute("BEGIN")
        ttita_sql.register(con)
        con.execute("ROLLBACK")
        with con.cursor() as cursor:
            ttita_sql.register(cursor)
        ttita_sql.register(con)
        ttita_sql.register(con)
        assert rows(con, "FROM ttita_models()") == []


def test_no_file_access_is_needed_or_gained(tmp_path):
    (tmp_path / "secret.csv").write_text("x,grp,y\n1,a,\n")
    with ttita_sql.connect(config={"enable_external_access": False}) as con:
        make_line(con, UNTRAINED)
        assert rows(con, "SELECT filled FROM ttita_materialize('line')") == [(50,)]
        for function in ("train", "impute", "importance"):
            assert "disabled" in error_of(con, f"FROM ttita_{function}('{tmp_path}/secret.csv', model := 'line')")
        reads = f"(SELECT count(*) FROM read_csv(''{tmp_path}/secret.csv'')) > 0"
        assert "disabled" in error_of(con, f"CALL ttita_materialize('line', fill_where := '{reads}')")


@pytest.mark.parametrize(
    "setting",
    [
        "default_order = 'desc'",
        "default_null_order = 'nulls_first'",
        "default_collation = 'nocase'",
        "integer_division = true",
    ],
)
def test_no_setting_moves_a_row_or_changes_a_fill(con, setting):
    rows(con, f"CREATE TABLE t AS SELECT person, month, hours FROM ({PANEL}) WHERE person < 20")
    rows(con, f"CALL ttita_train('t', entity := 'person', period := 'month', {UNTRAINED})")
    make_line(con, UNTRAINED)
    queries = [
        "FROM ttita_impute('line', draws := 2)",
        "FROM ttita_impute('t', periods := [5, 6])",
        "FROM ttita_models()",
    ]
    before = [rows(con, sql) for sql in queries]
    rows(con, f"SET {setting}")
    assert [rows(con, sql) for sql in queries] == before


def test_infinite_degrees_of_freedom_are_the_default(con):
    pool = "SELECT ttita_pool(q, u, df := ?::DOUBLE) FROM (VALUES (1.0, 0.5), (2.0, 0.5), (3.0, 0.5)) v(q, u)"
    assert one(con, pool, "inf") == one(con, pool, None)
