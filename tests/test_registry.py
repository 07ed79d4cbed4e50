import numpy as np
import pytest
import torch
from helpers import LINE, UNTRAINED, error_of, make_line, one, python, rows

import ttita_sql

TRAIN = f"SELECT version FROM ttita_train('line', 'y', {UNTRAINED}"


def test_versions_are_reused_and_never_issued_twice(con):
    make_line(con, UNTRAINED)
    assert [one(con, f"{TRAIN}{more})") for more in ("", ", seed := 1", "")] == [1, 2, 3]
    assert rows(con, "CALL ttita_drop('line', 3)") == [("line", 3)]
    assert one(con, "SELECT ttita_drop('line')") == [{"model": "line", "version": 1}, {"model": "line", "version": 2}]
    assert one(con, f"SELECT ttita_train('line', 'y', {UNTRAINED})")[0]["version"] == 4


def test_each_column_is_filled_by_its_newest_version(con):
    rows(con, "CREATE TABLE t AS SELECT nullif(i % 5, 0) AS a, nullif(i % 7, 0) AS b FROM range(70) r(i)")
    for target in "ab":
        rows(con, f"CALL ttita_train('t', '{target}', {UNTRAINED})")
    assert rows(con, "SELECT count(a), count(b) FROM ttita_impute('t')") == [(70, 70)]
    assert rows(con, "SELECT count(a), count(b) FROM ttita_impute('t', draws := 2)") == [(140, 140)]
    assert rows(con, "SELECT count(a), count(b) FROM ttita_impute('t', version := 1)") == [(70, 60)]


def test_nightly_retraining_waits_for_growth_and_prunes(con):
    make_line(con, UNTRAINED)
    rows(con, "CALL ttita_materialize('line'); INSERT INTO line FROM line LIMIT 50")
    nightly = f"{TRAIN}, retrain := 'grown', prune := true)"
    assert one(con, nightly) == 1
    rows(con, "INSERT INTO line FROM line LIMIT 100")
    assert one(con, nightly) == 2
    assert one(con, f"{TRAIN}, retrain := 'always')") == 3
    rows(con, "CREATE VIEW pinned AS FROM ttita_impute('line', version := 3)")
    assert one(con, f"{TRAIN}, retrain := 'always', prune := true)") == 4
    assert rows(con, "SELECT version FROM ttita_models()") == [(1,), (3,), (4,)]


def test_training_ignores_row_order_and_leaves_global_state_alone(con):
    rows(
        con,
        f"CREATE TABLE line AS SELECT *, 'note ' || x || grp AS note FROM ({LINE}); CREATE TABLE other AS FROM line ORDER BY y",
    )

    def state():
        return (
            torch.get_rng_state().tolist(),
            np.random.get_state()[1].tolist(),
            torch.get_num_threads(),
            torch.is_grad_enabled(),
        )

    before = state()
    for table in ("line", "other"):
        rows(con, f"CALL ttita_train('{table}', ['y', 'note'], kinds := {{note: 'text'}}, {UNTRAINED})")
    assert one(con, "SELECT count(DISTINCT checksum) FROM _ttita.models") == 1
    assert state() == before


def test_planning_trains_nothing_and_registering_writes_nothing(tmp_path):
    path = tmp_path / "shop.duckdb"
    with ttita_sql.connect(path) as con:
        rows(con, f"CREATE TABLE line AS {LINE}")
    saved = path.read_bytes()
    with ttita_sql.connect(path) as con:
        for prefix in ("EXPLAIN", "DESCRIBE", "CREATE TEMP VIEW v AS"):
            rows(con, f"{prefix} FROM ttita_train('line')")
        assert rows(con, "FROM ttita_models()") == []
    assert path.read_bytes() == saved


def test_training_commits_on_its_own(con):
    rows(con, "BEGIN")
    make_line(con, UNTRAINED)
    rows(con, "ROLLBACK")
    assert rows(con, "SELECT model FROM ttita_models()") == [("line",)]


def test_a_read_only_file_imputes_and_refuses_to_train(tmp_path):
    with ttita_sql.connect(tmp_path / "_ttita.duckdb") as con:
        make_line(con, UNTRAINED)
        rows(con, "CREATE VIEW live AS FROM ttita_impute('line')")
        before = rows(con, "FROM live")
    with ttita_sql.connect(tmp_path / "_ttita.duckdb", read_only=True) as con:
        assert rows(con, "FROM live") == before
        assert "read-only" in error_of(con, "CALL ttita_train('line')")


@pytest.mark.parametrize(
    "damage, message",
    [
        ("weights = weights[:999]", "damaged"),
        ("spec = replace(spec, '1', '2')", "damaged"),
        ('summary = replace(summary, \'"missing_values": {}\', \'"missing_values": {"y": ["3"]}\')', "damaged"),
        ("summary = NULL", "damaged"),
        ("format = 99, summary = '{}'", "Upgrade"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(con, damage, message):
    make_line(con, UNTRAINED)
    rows(con, f"UPDATE _ttita.models SET {damage}")
    assert message in error_of(con, "FROM ttita_impute('line')")
    assert rows(con, "CALL ttita_drop('line')") == [("line", 1)]


def test_connecting_imports_nothing_heavy():
    code = "import sys, ttita_sql.cli; ttita_sql.connect(); print({'torch', 'sklearn', 'sqlglot', 'scipy'} & set(sys.modules))"
    assert python(code).stdout.strip() == "set()"


def test_a_large_source_is_sampled_repeatably_and_keeps_what_is_rare(con, monkeypatch):
    monkeypatch.setattr("ttita_sql.database.jobs.MAX_ROWS", 3_000)
    options = UNTRAINED.replace("{", "{max_rows: 3000, ")
    table = "SELECT i % 4 AS x, nullif(i % 4, if(i = 7, 3, 9)) AS y, if(i < 30, i, NULL) AS rare FROM range(40000) r(i)"
    for name, order in (("a", "i"), ("b", "hash(i)")):
        rows(con, f"CREATE TABLE {name} AS {table} ORDER BY {order}; CALL ttita_train('{name}', {options})")
    assert one(con, "SELECT count(DISTINCT checksum) FROM _ttita.models") == 1
    (common, note), (rare, _) = rows(con, "SELECT train_rows, note FROM ttita_models() WHERE model = 'a'")
    assert 2_000 < common < 3_100 and "sample of the 39,999" in note and rare > 20


TWO_TARGETS = "CREATE TABLE t AS SELECT i % 3 AS x, nullif(i % 5, 0) AS a, nullif(i % 7, 0) AS b FROM range(70) r(i)"


@pytest.mark.parametrize(
    "change, options", [("", "exclude := ['B'],"), ("", "kinds := {b: 'other'},"), ("ALTER TABLE t DROP b;", "")]
)
def test_a_later_training_retires_a_column(con, change, options):
    rows(
        con, f"{TWO_TARGETS}; CALL ttita_train('t', {UNTRAINED}); {change} CALL ttita_train('t', {options} {UNTRAINED})"
    )
    filled = con.sql("FROM ttita_impute('t')").df()
    assert filled.a.notna().all() and ("b" not in filled or filled.b.count() == 60)
    assert "no longer fills 'b'" in error_of(con, "FROM ttita_impute('t', 'b')")


def test_a_retired_column_stays_so_until_it_is_trained_again(con):
    rows(con, f"{TWO_TARGETS}; CALL ttita_train('t', ['x', 'b'], {UNTRAINED})")
    rows(con, f"CALL ttita_train('t', 'a', exclude := 'b', {UNTRAINED})")
    rows(con, f"CALL ttita_train('t', 'a', prune := true, {UNTRAINED})")
    assert rows(con, "SELECT DISTINCT version FROM ttita_models() ORDER BY 1") == [(1,), (3,)]
    assert one(con, "SELECT count(b) FROM ttita_impute('t')") == 60
    rows(con, f"CALL ttita_train('t', ['x', 'b'], {UNTRAINED})")
    assert one(con, "SELECT count(b) FROM ttita_impute('t')") == 70


def test_a_damaged_old_version_stands_in_nobodys_way(con):
    make_line(con, UNTRAINED)
    rows(con, "UPDATE _ttita.models SET summary = NULL")
    assert one(con, f"{TRAIN})") == 2
    assert one(con, "SELECT count(y) FROM ttita_impute('line')") == 500
    assert "damaged" in error_of(con, "FROM ttita_impute('line', version := 1)")
    assert "damaged" in one(con, "SELECT note FROM ttita_models() WHERE version = 1")


def test_a_dozen_versions_are_each_loaded_once(con, monkeypatch):
    columns = ", ".join(f"nullif(i % 5, {c % 5}) AS c{c}" for c in range(12))
    rows(con, f"CREATE TABLE t AS SELECT i % 3 AS x, {columns} FROM range(50) r(i)")
    for c in range(12):
        rows(con, f"CALL ttita_train('t', 'c{c}', features := 'x', {UNTRAINED})")
    filled = rows(con, "FROM ttita_impute('t')")
    rows(con, "UPDATE _ttita.models SET weights = NULL")  # so that loading any again would fail
    assert rows(con, "FROM ttita_impute('t')") == filled
