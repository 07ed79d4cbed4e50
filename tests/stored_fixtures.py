"""Opens the databases in `fixtures/`, and tells how today's fills differ from the ones that they hold."""

import gzip
import warnings
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest import mock

import pyarrow.compute as pc
import pytest
from helpers import one, rows

import ttita_sql

FIXTURES = Path(__file__).parent / "fixtures"


def unpacked(fixture, folder):
    path = folder / "renamed.duckdb"
    path.write_bytes(gzip.decompress(fixture.read_bytes()))
    return path


@contextmanager
def as_on_any_machine(folder):
    """The setting in which a fixture is both written and read.

    Its language models name their bases relative to the working directory. A CPU that has bfloat16 would run them in
    it, and write some texts that other CPUs do not.
    """
    in_float32 = mock.patch("torch.cpu._is_avx512_bf16_supported", return_value=False)
    with chdir(folder), in_float32, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Gaps are left")  # some rows lack inputs on purpose
        yield


@contextmanager
def opened(fixture, folder, read_only=True):
    """A connection to a copy in `folder`, beside the bases of its language models."""
    with as_on_any_machine(folder), ttita_sql.connect(unpacked(fixture, folder), read_only=read_only) as con:
        if one(con, "SELECT count(*) FROM duckdb_tables() WHERE table_name = 'base_files'"):
            for name, content in rows(con, "FROM base_files"):
                Path(name).parent.mkdir(exist_ok=True)
                Path(name).write_bytes(content)
        yield con


def is_same(now, then):
    # Another processor may round a number's fill to the neighbouring step.
    return now == pytest.approx(then, rel=2e-3, abs=0.01) if isinstance(then, float) else now == then


def changed_fills(con, name, sql):
    """By column, the first few cells that the query now gives, each beside the one in the table `name`."""
    stored, fresh = (con.sql(query).to_arrow_table() for query in (f"FROM {name}", sql))
    if name == "ticket_draws":
        # In 0.1.0 a second version's noise hung on the last digits of the first one's draws, which was a fault.
        alone = con.sql("SELECT hours IS NOT NULL AND coalesce(score NOT IN (999, -1), false) FROM tickets")
        stored, fresh = (
            table.set_column(2, "band", pc.if_else(alone.to_arrow_table()[0], table["band"], None))
            for table in (stored, fresh)
        )
    changed = {}
    for column in stored.column_names:  # a later release may add columns
        pairs = zip(fresh[column].to_pylist(), stored[column].to_pylist(), strict=True)
        if differences := [(now, then) for now, then in pairs if now != then and not is_same(now, then)]:
            changed[f"{name}.{column}"] = differences[:3]
    return changed
