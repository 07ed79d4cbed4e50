"""Time and peak memory of every way to call the product, on generated tables. Each case is a process of its own."""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import ttita_sql

from .tasks import show, timed

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
MACROS = (ROOT / "sql/sample_data.sql").read_text().split("CREATE OR REPLACE TABLE")[0]
GAP = "if(hash(i, 'gap') % 100 < {percent}, NULL, {value})"
TABLES = {
    "numbers": (
        "SELECT (hash(i, 1) % 1000) / 10 AS a, (hash(i, 2) % 1000) / 10 AS b, 'k' || hash(i, 3) % 20 AS kind,"
        " DATE '2020-01-01' + (hash(i, 4) % 999)::INT AS day, {gap} AS y FROM range({rows}) r(i)",
        "a * b / 50 + len(kind) + hash(i, 5) % 10",
        "",
    ),
    "text": (
        "SELECT body, wood, thing, {gap} AS y FROM (SELECT *, review_id AS i FROM sample_reviews(1, {rows}))",
        "coalesce(title, 'Fine ' || thing)",
        ", kinds := {y: 'text'}",
    ),
    "panel": (
        "SELECT i // 8 AS person, [1, 2, 3, 4, 13, 14, 15, 16][1 + i % 8] AS month, {gap} AS y FROM range({rows}) r(i)",
        "(20 + hash(i // 8) % 30 + hash(i) % 9)::INT",
        ", entity := 'person', period := 'month'",
    ),
}
COPY = "COPY ({}) TO 'out.parquet'"
SQL_DOORS = {
    "copy": COPY.format("FROM t"),
    "table": COPY.format("FROM ttita_impute('t', model := 'm')"),
    "scalar": COPY.format("SELECT ttita_impute('m', 'y', t) FROM t"),
    "draws": COPY.format("FROM ttita_impute('t', model := 'm', draws := 2)"),
    "materialize": "CALL ttita_materialize('t', model := 'm')",
    "refresh": "CALL ttita_materialize('t', model := 'm')",
    "copy_view": COPY.format("FROM t_imputed"),
    "train": "CALL ttita_train('t', 'y', model := 'timed' {options})",
}
CLI = [str(BIN / "ttita"), "impute", "in.parquet", "--database=bench.duckdb", "--model=m"]
COMMAND_DOORS = {
    "cli": [*CLI, "-o", "out.parquet"],
    "ray": [*CLI, "-o", "out", "--ray"],
    "dbt": [str(BIN / "dbt"), "run"],
}
DBT_FILES = {
    "dbt_project.yml": "{name: bench, profile: shop, flags: {send_anonymous_usage_stats: false}}",
    "profiles.yml": (ROOT / "examples/dbt/profiles.yml").read_text().replace("shop.duckdb", "bench.duckdb"),
    "models/filled.sql": "{{ config(materialized='table') }} from ttita_impute('t', model := 'm')",
}


def measure(door: str, table: str) -> None:
    """Runs in the case's own process. SQL doors are timed with the model loaded, and commands from their start."""
    if door in COMMAND_DOORS:
        seconds = timed(lambda: subprocess.run(COMMAND_DOORS[door], check=True, capture_output=True))[1]
    else:
        with ttita_sql.connect("bench.duckdb") as con:
            con.execute("SET enable_progress_bar = false; FROM ttita_impute('warm_up', model := 'm')").fetchall()
            seconds = timed(lambda: con.execute(SQL_DOORS[door].replace("{options}", TABLES[table][2])).fetchall())[1]
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(json.dumps([seconds, peak // 1024]))


def create(folder: Path, table: str, name: str, rows: int, percent: int, then: str) -> int:
    """Makes a table in a process of its own, since a child's peak memory starts from its parent's."""
    query, value, _ = TABLES[table]
    made = query.format(rows=rows, gap=GAP.format(percent=percent, value=value))
    sql = f"{MACROS} DROP VIEW IF EXISTS t_imputed; CREATE OR REPLACE TABLE {name} AS {made}; {then}"
    subprocess.run([BIN / "ttita", "sql", "bench.duckdb", "-c", sql], cwd=folder, check=True, capture_output=True)
    return rows * percent // 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", default=list(TABLES), choices=TABLES)
    parser.add_argument(
        "--doors", nargs="+", default=[*SQL_DOORS, *COMMAND_DOORS], choices=[*SQL_DOORS, *COMMAND_DOORS]
    )
    parser.add_argument(
        "--cases", nargs="+", default=["1000:50", "1000000:1", "1000000:50", "10000000:1"], help="ROWS:PERCENT missing"
    )
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(*arguments.measure)
    for table in arguments.tables:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "models").mkdir()
            for name, text in DBT_FILES.items():
                (folder / name).write_text(text)
            # Training less does not change a network's size, and so not its speed.
            training = f"CALL ttita_train('seed', 'y', model := 'm', options := {{steps: 150}} {TABLES[table][2]})"
            create(folder, table, "seed", 20_000, 10, f"{training}; CREATE TABLE warm_up AS FROM seed LIMIT 80")
            for rows, percent in (map(int, case.split(":")) for case in arguments.cases):
                gaps = create(folder, table, "t", rows, percent, "COPY t TO 'in.parquet'; DELETE FROM _ttita.views")
                for door in (door for door in arguments.doors if (table, door) != ("panel", "scalar")):
                    shutil.rmtree(folder / "out", ignore_errors=True)
                    command = [sys.executable, "-m", __spec__.name, "--measure", door, table]
                    output = subprocess.check_output(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(ROOT)})
                    seconds, megabytes = json.loads(output.splitlines()[-1])
                    show(
                        f"{table} {rows} {percent}% {door}",
                        seconds=round(seconds, 3),
                        gaps_per_s=round(gaps / seconds),
                        peak_mb=megabytes,
                    )


if __name__ == "__main__":
    main()
