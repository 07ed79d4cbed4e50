"""A table is never filled by another table's model, unless the user names that model."""

import json

import pytest
from helpers import UNTRAINED, error_of, one, rows

import ttita_sql
from ttita_sql.store.envelope import checksum


def sales(value):
    return f"SELECT i % 7 AS temp, i % 3 AS memory, if(i % 10 = 0, NULL, {value}) AS y FROM range(60) r(i)"


def train(con, source="sales"):
    return rows(con, f"SELECT model, version FROM ttita_train(?, {UNTRAINED})", str(source))[0]


def fills(con, source="sales"):
    return {y for (y,) in rows(con, "SELECT y FROM ttita_impute(?)", str(source))}


def forget_origins(con):
    """Leaves the models as format 1 stored them."""
    for model_id, summary in rows(con, "SELECT id, summary FROM _ttita.models"):
        packed = json.dumps({key: value for key, value in json.loads(summary).items() if key != "origin"})
        rows(
            con,
            "UPDATE _ttita.models SET summary = ?, summary_checksum = ? WHERE id = ?",
            packed,
            checksum(packed),
            model_id,
        )


@pytest.fixture
def regions(con):
    rows(
        con,
        f"CREATE SCHEMA eu; CREATE SCHEMA jp; CREATE TABLE eu.sales AS {sales(1)}; CREATE TABLE jp.sales AS {sales(2)}",
    )
    return con


@pytest.mark.parametrize("enter", ["USE {}", "SET search_path = 'main,{}'", "USE memory.{}"])
def test_each_schemas_table_has_its_own_model(regions, enter):
    for schema in ("eu", "jp"):
        rows(regions, enter.format(schema))
        assert train(regions) == (f"{schema}.sales", 1)
    rows(regions, enter.format("eu"))
    assert fills(regions) == {1} and fills(regions, "jp.sales") == {2}
    assert rows(regions, "SELECT DISTINCT ttita_impute('sales', 'y', r) FROM sales r") == [(1,)]
    rows(regions, "CALL ttita_materialize('sales')")
    assert rows(regions, "SELECT DISTINCT y FROM eu.sales_imputed") == [(1,)]
    assert rows(regions, "CALL ttita_drop('sales')") == [("eu.sales", 1)]


def test_an_untrained_table_does_not_borrow_a_namesakes_model(regions):
    rows(regions, f"CREATE TABLE main.sales AS {sales(3)}")
    train(regions)
    assert "no model 'eu.sales'" in error_of(regions, "USE eu; FROM ttita_impute('sales')")
    assert "no model 'eu.sales'" in error_of(
        regions, "DROP TABLE main.sales; DROP TABLE jp.sales; FROM ttita_impute('sales')"
    )
    assert rows(regions, "SELECT max(y) FROM ttita_impute('sales', model := 'main.sales')") == [(3,)]


def test_a_view_read_from_another_schema_does_not_take_that_schemas_model(regions):
    train(regions, "eu.sales"), train(regions, "jp.sales")
    rows(regions, "USE eu; CREATE VIEW live AS FROM ttita_impute('sales')")
    assert one(regions, "SELECT max(y) FROM live") == 1
    rows(regions, "USE jp")
    read = "SELECT count(DISTINCT y) FROM eu.live"
    assert "belongs to another table" in error_of(regions, read)


def test_a_temporary_table_that_hides_another_keeps_apart(con):
    rows(con, f"CREATE TABLE sales AS {sales(1)}")
    train(con)
    rows(con, f"CREATE TEMP TABLE sales AS {sales(2)}")
    assert train(con) == ("temp.sales", 1)
    assert "belongs to another table" in error_of(con, "FROM ttita_impute('sales')")
    assert fills(con, "temp.sales") == {2} and fills(con, "memory.main.sales") == {1}


def test_a_table_and_a_column_may_have_the_databases_name(tmp_path):
    with ttita_sql.connect(tmp_path / "sales.duckdb") as con:
        table = f"SELECT *, 1 AS sales FROM ({sales(1)})"
        rows(con, f"CREATE TABLE sales AS {table}; CREATE SCHEMA eu; CREATE TABLE eu.sales AS {table}")
        train(con)
        assert fills(con) == {1} and one(con, "SELECT filled FROM ttita_materialize('sales')") == 6


def test_an_uncommitted_table_finds_its_model(con):
    rows(con, f"BEGIN; CREATE SCHEMA eu; USE eu; CREATE TABLE sales AS {sales(1)}")
    assert train(con) == ("eu.sales", 1) and fills(con) == {1}
    rows(con, "COMMIT")
    assert fills(con) == {1}


def test_attached_files_under_one_alias_or_on_the_path(con, tmp_path):
    for value in (1, 2):
        rows(con, f"ATTACH '{tmp_path}/{value}.duckdb' AS shop; CREATE TABLE shop.sales AS {sales(value)}")
        if value == 2:
            assert "another table or file" in error_of(con, "FROM ttita_impute('shop.sales')")
        assert train(con, "shop.sales") == ("shop.sales", value)
        rows(con, "DETACH shop")
    rows(con, f"ATTACH '{tmp_path}/1.duckdb' AS shop; SET search_path = 'memory.main,shop.main'")
    assert fills(con) == {1}


def test_files_of_one_name_in_two_folders_and_a_project_that_moves(tmp_path, monkeypatch):
    with ttita_sql.connect(tmp_path / "models.duckdb") as con:
        for value, folder in enumerate(("eu", "jp")):
            (tmp_path / folder).mkdir()
            monkeypatch.chdir(tmp_path / folder)
            rows(con, f"COPY ({sales(value)}) TO '{tmp_path / folder}/sales.parquet'")
            rows(con, f"CALL ttita_train('sales.parquet', prune := true, {UNTRAINED})")
    (tmp_path / "moved").mkdir()
    for name in ("eu", "models.duckdb"):
        (tmp_path / name).rename(tmp_path / "moved" / name)
    monkeypatch.chdir(tmp_path / "moved/eu")
    with ttita_sql.connect("../models.duckdb") as con:
        assert fills(con, "sales.parquet") == {0}


def test_a_model_stored_under_the_bare_name_serves_while_only_one_table_has_it(con):
    rows(con, f"CREATE SCHEMA eu; USE eu; CREATE TABLE sales AS {sales(1)}")
    rows(con, f"CALL ttita_train('sales', model := 'main.sales', {UNTRAINED})")
    forget_origins(con)
    assert fills(con) == {1} and train(con) == ("sales", 1)
    rows(con, f"CREATE SCHEMA jp; CREATE TABLE jp.sales AS {sales(2)}")
    assert "Did you mean 'sales'" in error_of(con, "FROM ttita_impute('sales')")
