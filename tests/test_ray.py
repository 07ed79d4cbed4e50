import duckdb
import pytest
from helpers import rows

from ttita_sql.local_ray import local_cluster


@pytest.fixture(scope="module")
def impute_parquet():
    with local_cluster(num_cpus=4, object_store_memory=2**28):
        from ttita_sql.ray import impute_parquet

        yield impute_parquet


@pytest.mark.parametrize(
    "fixture, table, options", [("shops", "shops", {"fill_where": "floor = 1"}), ("panel", "survey", {"draws": 2})]
)
def test_two_workers_give_the_fills_of_a_local_run(impute_parquet, request, tmp_path, fixture, table, options):
    con = request.getfixturevalue(fixture)
    tmp_path /= "floor=9"  # a folder above the source names no column
    (tmp_path / "in").mkdir(parents=True)
    for part in range(3):
        rows(con, f"COPY (FROM {table} WHERE rowid % 3 = {part}) TO '{tmp_path}/in/{part}.parquet'")
    impute_parquet(str(tmp_path / "in"), str(tmp_path / "out"), con, table, workers=2, **options)
    ((name, value),) = options.items()
    local = rows(con, f"FROM ttita_impute('{table}', {name} := ?) ORDER BY ALL", value)
    spread = duckdb.sql(
        f"FROM read_parquet('{tmp_path}/out/*.parquet', hive_partitioning = false) ORDER BY ALL"
    ).fetchall()
    assert len(spread) == len(local)
    for ours, theirs in zip(spread, local, strict=True):
        assert all(a == b or a == pytest.approx(b, abs=1e-3) for a, b in zip(ours, theirs, strict=True))
