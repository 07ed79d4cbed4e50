"""Resident memory over rounds of 1,000 queries and 50 failed trainings in one process. Linux only."""

import contextlib
import gc
import os
from pathlib import Path

import duckdb

import ttita_sql

from .tasks import show

QUERIES = [
    "FROM ttita_impute('few', model := 'reviews', seed := {turn}, effort := 'fast')",
    "SELECT ttita_impute('reviews', 'price', few) FROM few",
    "FROM ttita_models()",
    "FROM ttita_missing('few')",
]
FAILURES = [
    "CALL ttita_train('reviews', 'no such column')",
    "WITH t AS (SELECT *, if(i = 99, error('late'), i) FROM range(100) r(i), reviews) FROM ttita_train('t')",
]


def main() -> None:
    with ttita_sql.connect() as con:
        con.execute((Path(__file__).parent.parent / "sql/sample_data.sql").read_text())
        con.execute(
            "CREATE TABLE few AS FROM reviews LIMIT 20; CALL ttita_train('reviews', options := {steps: 60})"
        ).fetchall()
        for round_number in range(4):
            for turn in range(1_000):
                con.execute(QUERIES[turn % len(QUERIES)].format(turn=1_000 * round_number + turn)).fetchall()
                if turn % 20 == 0:
                    with contextlib.suppress(duckdb.Error):
                        con.execute(FAILURES[turn // 20 % len(FAILURES)]).fetchall()
            gc.collect()
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            show(f"round {round_number + 1}", resident_mb=pages * os.sysconf("SC_PAGE_SIZE") // 2**20)


if __name__ == "__main__":
    main()
