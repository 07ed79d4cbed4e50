import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, rows

import ttita_sql

BIN = Path(sys.executable).parent


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("dbt")
    shutil.copytree(ROOT / "models", root / "models")
    shutil.copytree(
        ROOT / "examples/dbt",
        root / "examples/dbt",
        ignore=shutil.ignore_patterns("*.duckdb", "target", "dbt_packages"),
    )
    with ttita_sql.connect(root / "examples/dbt/shop.duckdb") as con:
        rows(con, (ROOT / "sql/sample_data.sql").read_text())
    assert dbt(root, "deps").returncode == 0
    return root


def dbt(root, *arguments):
    package = subprocess.check_output([BIN / "ttita", "dbt-package"], text=True).strip()
    environment = os.environ | {"TTITA_DBT": package, "DO_NOT_TRACK": "1"}
    return subprocess.run(
        [BIN / "dbt", *arguments], cwd=root / "examples/dbt", env=environment, capture_output=True, text=True
    )


def query(root, sql):
    with ttita_sql.connect(root / "examples/dbt/shop.duckdb") as con:
        return rows(con, sql)


def test_a_nightly_build_keeps_its_models_and_fills(project):
    models = "SELECT model, version FROM ttita_models()"
    fills = (
        "SELECT a.title, b.title FROM reviews_with_titles a JOIN review_history b USING (review_id) ORDER BY review_id"
    )
    built = dbt(project, "build")
    assert built.returncode == 0, built.stdout
    before = query(project, fills)
    query(project, "INSERT INTO reviews FROM sample_reviews(1001, 1010)")
    assert dbt(project, "build").returncode == 0
    assert query(project, models) == [("price_model", 1), ("title_model", 1)]
    after = query(project, fills)
    assert len(after) == 1010 and after[:1000] == before
    assert dbt(project, "run", "--select", "price_model", "--full-refresh").returncode == 0
    assert query(project, models) == [("price_model", 2), ("title_model", 1)]


def test_rules_are_listed_and_a_tie_with_a_lookup_passes(project):
    files = {
        "lookup_model.sql": "{{ ttita.train('purchases', target='price', features=['product'], effort='fast') }}",
        "listed.sql": "{{ config(materialized='table') }} select * from {{ ttita.rules(ref('lookup_model')) }}",
        "lookup.yml": "models: [{name: lookup_model, data_tests: [ttita.beats_baseline]}]",
    }
    for name, text in files.items():
        (project / "models" / name).write_text(text)
    built = dbt(project, "build", "--select", "lookup_model+")
    for name in files:
        (project / "models" / name).unlink()
    assert built.returncode == 0 and "beats_baseline" in built.stdout, built.stdout
    assert query(project, "SELECT baseline, score - baseline_score FROM lookup_model") == [("lookup", 0)]
    assert query(project, "SELECT target, kind FROM listed") == [("price", "lookup")]


@pytest.mark.parametrize(
    "sql, message",
    [
        ("from ttita_train('{{ ref(\"stg_reviews\") }}')", "trains nothing"),
        ("from ttita_impute('{{ ref(\"stg_reviews\") }}', model := 'title_model')", "depends on no training node"),
    ],
)
def test_the_silent_failures_are_refused(project, sql, message):
    trap = project / "models/trap.sql"
    trap.write_text(sql)
    result = dbt(project, "run", "--select", "trap")
    trap.unlink()
    assert result.returncode != 0 and message in result.stdout
