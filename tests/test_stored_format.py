"""What users stored must open with the same fills. The fixtures were written by DuckDB 1.5, in another time zone."""

import gzip
from pathlib import Path

import duckdb
import pyarrow.compute as pc
import pytest
from helpers import one, rows

import ttita_sql

FIXTURES = Path(__file__).parent / "fixtures"


def unpacked(name, folder):
    path = folder / "renamed.duckdb"
    path.write_bytes(gzip.decompress((FIXTURES / name).read_bytes()))
    return path


def is_same(now, then):
    # Another processor may round a number's fill to the neighbouring step.
    return now == pytest.approx(then, rel=2e-3, abs=0.01) if isinstance(then, float) else now == then


@pytest.mark.parametrize("fixture", sorted(path.name for path in FIXTURES.glob("format_*.duckdb.gz")))
def test_stored_models_and_views_give_the_same_fills(fixture, tmp_path):
    changed = {}
    with ttita_sql.connect(unpacked(fixture, tmp_path), read_only=True) as con:
        for name, sql in rows(con, "FROM queries"):
            stored, fresh = (con.sql(query).to_arrow_table() for query in (f"FROM {name}", sql))
            if name == "ticket_draws":
                # In 0.1.0 a second version's noise hung on the last digits of the first one's draws, which was a fault.
                alone = con.sql("SELECT hours IS NOT NULL AND coalesce(score NOT IN (999, -1), false) FROM tickets")
                stored, fresh = (
                    table.set_column(2, "band", pc.if_else(alone.to_arrow_table()[0], table["band"], None))
                    for table in (stored, fresh)
                )
            for column in stored.column_names:  # a later release may add columns
                pairs = zip(fresh[column].to_pylist(), stored[column].to_pylist(), strict=True)
                if differences := [pair for pair in pairs if not is_same(*pair)]:
                    changed[f"{name}.{column}"] = differences[:3]
    assert not changed


def test_stored_views_open_without_the_package_and_refresh_without_predicting(tmp_path):
    stored = unpacked("format_1.duckdb.gz", tmp_path)
    with duckdb.connect(stored) as reader:
        assert (
            one(reader, "SET TimeZone = 'America/Lima'; SELECT count(*) - count(y + epoch(seen)) FROM mixed_imputed")
            == 0
        )
    with ttita_sql.connect(stored) as con:
        for call in ("ttita_materialize('mixed', details := true)", "ttita_materialize('panel')"):
            assert rows(con, f"SELECT sum(filled), sum(left_null), min(reused) > 0 FROM {call}") == [(0, 0, True)]
