"""What users stored must open with the same fills. The fixtures were written by DuckDB 1.5, in another time zone."""

import gzip
from pathlib import Path

import duckdb
import pytest
from helpers import one, rows

import ttita_sql


@pytest.fixture(params=sorted(Path(__file__).parent.glob("fixtures/format_*.duckdb.gz")), ids=lambda path: path.name)
def stored(request, tmp_path):
    path = tmp_path / "renamed.duckdb"
    path.write_bytes(gzip.decompress(request.param.read_bytes()))
    return path


def test_stored_models_and_views_give_the_same_fills(stored):
    with ttita_sql.connect(stored, read_only=True) as con:
        for name, sql in rows(con, "FROM queries"):
            for now, then in zip(rows(con, sql), rows(con, f"FROM {name}"), strict=True):
                # Another processor may round a number's fill to the neighbouring step.
                assert all(
                    a == b or a == pytest.approx(b, rel=2e-3, abs=0.01) for a, b in zip(now, then, strict=True)
                ), name


def test_stored_views_open_without_the_package_and_refresh_without_predicting(stored):
    with duckdb.connect(stored) as reader:
        assert (
            one(reader, "SET TimeZone = 'America/Lima'; SELECT count(*) - count(y + epoch(seen)) FROM mixed_imputed")
            == 0
        )
    with ttita_sql.connect(stored) as con:
        for call in ("ttita_materialize('mixed', details := true)", "ttita_materialize('panel')"):
            assert rows(con, f"SELECT sum(filled), sum(left_null), min(reused) > 0 FROM {call}") == [(0, 0, True)]
