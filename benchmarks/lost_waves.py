"""Removes whole middle waves from a panel, adds them back with `periods`, and compares with linear interpolation."""

import argparse
from pathlib import Path

import ttita_sql
from ttita_sql.database.names import quote

from .tasks import read_tasks, show


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--task", default="sipp96_income")
    parser.add_argument("--waves", type=int, nargs="+", default=[5, 6, 7, 8])
    arguments = parser.parse_args()
    task, waves = read_tasks()[arguments.task], arguments.waves
    entity, period, target = map(quote, (task.options["entity"], task.options["period"], task.targets[0]))
    with ttita_sql.connect() as con:
        task.load(con, arguments.folder)
        con.execute(f"CREATE TABLE kept AS FROM truth WHERE {period} NOT IN {waves}")
        task.train(con, "kept")
        con.execute(f"""
            CREATE TABLE cells AS
            WITH ends AS (
                SELECT {entity}, max((t, y)) FILTER (t < {min(waves)}) AS earlier, min((t, y)) FILTER (t > {max(waves)}) AS later
                FROM (SELECT {entity}, {period} AS t, {target} AS y FROM kept WHERE y IS NOT NULL) GROUP BY ALL
            )
            SELECT {period} AS wave, truth.{target} AS y, f.{target} AS fill,
                   {quote(task.targets[0] + "_low")} AS low, {quote(task.targets[0] + "_high")} AS high,
                   earlier IS NOT NULL AND later IS NOT NULL AS both_sides,
                   coalesce(earlier[2] + (later[2] - earlier[2]) * (wave - earlier[1]) / (later[1] - earlier[1]), earlier[2], later[2]) AS line
            FROM ttita_impute('kept', model := '{task.name}', periods := {waves}, details := true) f
            JOIN truth USING ({entity}, {period}) JOIN ends USING ({entity}) WHERE wave IN {waves}""")
        result = con.sql("""
            SELECT wave, count(*) AS cells, sqrt(avg((fill - y) ** 2)) AS rmse, sqrt(avg((line - y) ** 2)) AS interpolation,
                   avg((y BETWEEN low AND high)::INT) AS coverage, avg(high - low) FILTER (both_sides) AS width_between_known_waves
            FROM cells GROUP BY ROLLUP (wave) ORDER BY wave""")
        for row in result.to_arrow_table().to_pylist():
            show(f"wave {row.pop('wave') or 'all'}", **row)


if __name__ == "__main__":
    main()
