"""A table that is trained on a schedule, as dbt does."""

import gzip
import json

import pytest
from helpers import ROOT, error_of, noise, one, rows

import ttita_sql
from ttita_sql.database.calls import call

NIGHTLY = "SELECT max(version) FROM ttita_train('t', {}effort := 'fast', retrain := 'grown', prune := true)"


def arrivals(first, last, slope=2):
    return f"""
        SELECT 100 * {noise("x")} AS x, {noise("z")} AS z, if(i % 10 = 0, NULL, {slope} * x + 20 * {noise("e")}) AS y
        FROM range({first}, {last}) r(i)"""


@pytest.fixture
def nightly(con):
    rows(con, f"CREATE TABLE t AS {arrivals(0, 1000)}")
    assert one(con, NIGHTLY.format("")) == 1
    return con


def test_a_model_is_retrained_when_new_rows_show_that_it_has_become_worse(nightly):
    for first in range(1000, 1160, 40):
        rows(nightly, f"INSERT INTO t {arrivals(first, first + 40)}")
        assert one(nightly, NIGHTLY.format("")) == 1
    rows(nightly, f"INSERT INTO t {arrivals(2000, 2040, slope=3)}")
    assert one(nightly, NIGHTLY.format("")) == 2
    assert one(nightly, NIGHTLY.format("")) == 2
    assert one(nightly, "SELECT count(*) FROM _ttita.seen") == 1


def test_a_column_that_first_gets_gaps_is_named_and_then_learned(nightly):
    rows(nightly, "UPDATE t SET z = NULL WHERE rowid < 7")
    with pytest.warns(UserWarning, match=r"'z' \(7\)"):
        rows(nightly, "FROM ttita_impute('t')")
    assert rows(nightly, "SELECT target, left_null FROM ttita_materialize('t')") == [("y", 0), ("z", 7)]
    assert one(nightly, NIGHTLY.format("")) == 2
    assert one(nightly, "SELECT count(z) FROM ttita_impute('t')") == 1000


def test_a_night_without_gaps_keeps_the_model(nightly):
    rows(nightly, "DELETE FROM t WHERE y IS NULL")
    assert one(nightly, NIGHTLY.format("")) == 1


def test_an_unlearnable_target_is_named_and_stops_no_other(nightly):
    rows(nightly, "ALTER TABLE t ADD rare DOUBLE; UPDATE t SET rare = 1 WHERE rowid < 2")
    for _ in range(2):
        with pytest.warns(UserWarning, match="does not fill 'rare'"):
            assert one(nightly, NIGHTLY.format("['y', 'rare'], ")) == 2
    assert "only 2 known" in one(nightly, "SELECT note FROM ttita_models() WHERE target = 'rare'")
    assert "only 2 known" in error_of(nightly, "CALL ttita_train('t', ['y', 'rare'])")
    assert "only 2 known" in error_of(nightly, NIGHTLY.format("'rare', "))


def test_gaps_are_counted_in_every_row_of_a_source_that_is_sampled(con, monkeypatch):
    monkeypatch.setattr("ttita_sql.database.jobs.Settings.of", lambda options: type("Few", (), {"max_rows": 100}))
    monkeypatch.setattr("ttita_sql.database.jobs.MAX_ROWS", 1000)
    rows(con, "CREATE TABLE t AS SELECT [NULL, 'nan', '-1', '5'][1 + i % 4]::DOUBLE AS y FROM range(20000) r(i)")
    assert rows(con, "SELECT missing, missing_share FROM ttita_missing('t', missing_values := {Y: -1})") == [
        (15000, 0.75)
    ]


@pytest.mark.parametrize("retrain", ["changed", "grown"])
def test_models_of_format_1_are_not_trained_again(tmp_path, retrain):
    path = tmp_path / "old.duckdb"
    path.write_bytes(gzip.decompress((ROOT / "tests/fixtures/format_1.duckdb.gz").read_bytes()))
    with ttita_sql.connect(path, read_only=True) as con:  # so that training would be an error
        for name in ("shops", "catalogue", "mixed", "panel"):
            options = json.loads(one(con, "SELECT options FROM ttita_models() WHERE model = ?", name))
            again = call("ttita_train", name, options | {"retrain": retrain})
            assert rows(con, f"SELECT DISTINCT version FROM {again}") == [(1,)]
