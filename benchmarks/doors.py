"""Time and peak memory of every way to call the product, on generated tables. Each case is a process of its own."""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import duckdb

import ttita_sql

from .tasks import show, timed


class Table(NamedTuple):
    query: str  # gap(i, value) is NULL in the case's share of the rows
    targets: tuple[str, ...] = ("y",)
    options: str = ""
    needs_other_rows: bool = False  # which the scalar form does not have: it refuses a series, and guesses at a new key


ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
MACROS = (ROOT / "sql/sample_data.sql").read_text().split("CREATE OR REPLACE TABLE")[0]
GAP = "CREATE OR REPLACE TEMP MACRO gap(i, value, here := true) AS if(hash(i, 'gap') % 100 < {percent} AND here, NULL, value);"
TABLES = {
    "numbers": Table(
        """SELECT (hash(i, 1) % 1000) / 10 AS a, (hash(i, 2) % 1000) / 10 AS b, 'k' || hash(i, 3) % 20 AS kind,
                  DATE '2020-01-01' + (hash(i, 4) % 999)::INT AS day, gap(i, a * b / 50 + len(kind) + hash(i, 5) % 10) AS y
           FROM range({rows}) r(i)"""
    ),
    "lookup": Table(
        """SELECT (hash(i, 1) % ({rows} // 20))::BIGINT AS customer_id, hash(i, 2) % 1000 / 10 AS amount,
                  gap(i, 'City ' || hash(customer_id) % 500) AS y FROM range({rows}) r(i)""",
        needs_other_rows=True,
    ),
    # Two lookups and a formula. A row with a gap has it in one of the three.
    "rules": Table(
        """SELECT i AS order_id, customer_id, gap(i, 'City ' || hash(customer_id) % 500, here := i % 3 = 0) AS city,
                  'product-' || item AS product, gap(i, cost, here := i % 3 = 1) AS price, quantity,
                  gap(i, quantity * cost, here := i % 3 = 2) AS total
           FROM (SELECT i, (hash(i, 1) % ({rows} // 20))::BIGINT AS customer_id, hash(i, 2) % 2000 AS item,
                        (1 + hash(item) % 9900 / 100)::DECIMAL(9, 2) AS cost, (1 + hash(i, 3) % 9)::INT AS quantity
                 FROM range({rows}) r(i))""",
        ("city", "price", "total"),
        needs_other_rows=True,
    ),
    "formula": Table(
        """SELECT (1 + hash(i, 1) % 9900 / 100)::DECIMAL(9, 2) AS price, (1 + hash(i, 2) % 9)::INT AS quantity,
                  gap(i, quantity * price) AS y FROM range({rows}) r(i)"""
    ),
    "text": Table(
        """SELECT body, wood, thing, gap(review_id, coalesce(title, 'Fine ' || thing)) AS y FROM sample_reviews(1, {rows})""",
        options=", kinds := {y: 'text'}",
    ),
    "panel": Table(
        """SELECT i // 8 AS person, [1, 2, 3, 4, 13, 14, 15, 16][1 + i % 8] AS month,
                  gap(i, (20 + hash(i // 8) % 30 + hash(i) % 9)::INT) AS y FROM range({rows}) r(i)""",
        options=", entity := 'person', period := 'month'",
        needs_other_rows=True,
    ),
    "series": Table(
        """SELECT TIMESTAMP '2000-01-01' + to_minutes(i) AS minute,
                  gap(i, round(20 + 5 * sin(i / 229) + 2 * sin(i / 17) + hash(i) % 100 / 100, 2)) AS y FROM range({rows}) r(i)""",
        options=", period := 'minute'",
        needs_other_rows=True,
    ),
}
# The model is named 'frame' throughout, as the door for data frames requires.
COPY = "COPY ({}) TO 'out.parquet'"
SQL_DOORS = {
    "copy": COPY.format("FROM t"),
    "table": COPY.format("FROM ttita_impute('t', model := 'frame')"),
    "table_sum": "SELECT sum(hash(filled)) FROM ttita_impute('t', model := 'frame') AS filled",  # writes no file
    "scalar": COPY.format("SELECT * REPLACE ({scalars}) FROM t"),
    "draws": COPY.format("FROM ttita_impute('t', model := 'frame', draws := 2)"),
    "materialize": "CALL ttita_materialize('t', model := 'frame')",
    "refresh": "CALL ttita_materialize('t', model := 'frame')",
    "copy_view": COPY.format("FROM t_imputed"),
    "missing": "FROM ttita_missing('t')",
    "importance": "FROM ttita_importance('t', model := 'frame')",
    "train": "CALL ttita_train('t', {targets}, model := 'timed' {options})",
}
IMPUTE = [str(BIN / "ttita"), "impute"]
STORED = ["in.parquet", "--database=bench.duckdb", "--model=frame"]
COMMAND_DOORS = {
    "cli": [*IMPUTE, *STORED, "-o", "out.parquet"],
    "ray": [*IMPUTE, *STORED, "-o", "out", "--ray"],
    "dbt": [str(BIN / "dbt"), "run"],
    "cli_train": [*IMPUTE, "in.csv", "-o", "out.csv"],  # reads, trains, fills and writes
}
DOORS = [*SQL_DOORS, "python", *COMMAND_DOORS]
DBT_FILES = {
    "dbt_project.yml": "{name: bench, profile: shop, flags: {send_anonymous_usage_stats: false}}",
    "profiles.yml": (ROOT / "examples/dbt/profiles.yml").read_text().replace("shop.duckdb", "bench.duckdb"),
    "models/filled.sql": "{{ config(materialized='table') }} from ttita_impute('t', model := 'frame')",
}


def measure(door: str, table: Table) -> dict[str, float]:
    """Runs in the case's own process. Commands are timed from their start, and other doors with the model loaded."""
    if door in COMMAND_DOORS:
        return cost_of(lambda: subprocess.run(COMMAND_DOORS[door], check=True, capture_output=True))
    with ttita_sql.connect("bench.duckdb") as con:
        con.execute("SET enable_progress_bar = false; FROM ttita_impute('warm_up', model := 'frame')").fetchall()
        if door == "python":
            return cost_of(frame_filler(con))
        scalars = ", ".join(f"ttita_impute('frame', '{name}', t) AS {name}" for name in table.targets)
        sql = SQL_DOORS[door].format(scalars=scalars, targets=list(table.targets), options=table.options)
        return cost_of(lambda: con.execute(sql).fetchall())


def frame_filler(con: duckdb.DuckDBPyConnection) -> Callable[[], object]:
    """What `ttita_sql.impute` does to a pandas frame once it has trained."""
    from ttita_sql.database.transfer import ModelCopy
    from ttita_sql.frames.session import Frame, open_frame

    frame, model = con.table("t").df(), ModelCopy.read(con, "frame", {})

    def fill() -> object:
        with open_frame(Frame.read(frame), model) as session:
            return session.fill_table({})

    return fill


def cost_of(work: Callable[[], object]) -> dict[str, float]:
    cpu_before = sum(os.times()[:4])
    seconds = timed(work)[1]
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return {"seconds": seconds, "cpu_seconds": round(sum(os.times()[:4]) - cpu_before, 2), "peak_mb": peak // 1024}


def create(folder: Path, table: Table, name: str, rows: int, percent: int, then: str) -> None:
    """Makes a table in a process of its own, since a child's peak memory starts from its parent's."""
    made = f"CREATE OR REPLACE TABLE {name} AS {table.query.format(rows=rows)}"
    sql = f"{MACROS} {GAP.format(percent=percent)} DROP VIEW IF EXISTS t_imputed; {made}; {then}"
    subprocess.run([BIN / "ttita", "sql", "bench.duckdb", "-c", sql], cwd=folder, check=True, capture_output=True)


def prepare(folder: Path, table: Table) -> None:
    (folder / "models").mkdir()
    for name, text in DBT_FILES.items():
        (folder / name).write_text(text)
    # Training less does not change a network's size, and so not its speed.
    options = f"options := {{steps: 150}} {table.options}"
    training = f"CALL ttita_train('seed', {list(table.targets)}, model := 'frame', {options})"
    create(folder, table, "seed", 20_000, 10, f"{training}; CREATE TABLE warm_up AS FROM seed LIMIT 80")


def run_case(folder: Path, name: str, rows: int, percent: int, doors: list[str]) -> None:
    files = {"in.parquet": {"cli", "ray"}, "in.csv": {"cli_train"}}
    copies = "".join(f"COPY t TO '{file}';" for file, readers in files.items() if not readers.isdisjoint(doors))
    create(folder, TABLES[name], "t", rows, percent, f"{copies} DELETE FROM _ttita.views")
    for door in doors:
        if door == "scalar" and TABLES[name].needs_other_rows:
            continue
        shutil.rmtree(folder / "out", ignore_errors=True)
        command = [sys.executable, "-m", __spec__.name, "--measure", door, name]
        output = subprocess.check_output(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(ROOT)})
        cost = json.loads(output.splitlines()[-1])
        show(f"{name} {rows} {percent}% {door}", **cost, gaps_per_s=round(rows * percent / 100 / cost["seconds"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", default=list(TABLES), choices=TABLES)
    parser.add_argument("--doors", nargs="+", default=DOORS, choices=DOORS)
    parser.add_argument(
        "--cases",
        nargs="+",
        default=["1000:50", "1000000:1", "1000000:50", "10000000:1"],
        help="ROWS:PERCENT of them with a gap",
    )
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        door, name = arguments.measure
        return print(json.dumps(measure(door, TABLES[name])))
    for name in arguments.tables:
        with tempfile.TemporaryDirectory() as scratch:
            prepare(Path(scratch), TABLES[name])
            for rows, percent in (map(int, case.split(":")) for case in arguments.cases):
                run_case(Path(scratch), name, rows, percent, arguments.doors)


if __name__ == "__main__":
    main()
