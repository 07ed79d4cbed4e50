"""The experiments of "Using Transformers to Impute Missing Data" (Cui and Fen), on a long panel of yours.

Test people are kept out of training, and each of their waves is masked in turn.
Each result is saved in --out as it finishes, so a run can resume.
"""

import argparse
import json
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import duckdb
import matplotlib.pyplot as plt
import numpy as np
import pyarrow as pa

from ttita_sql.database.names import literal, quote
from ttita_sql.evaluation.panel_baselines import panel_fills
from ttita_sql.table.column import Column
from ttita_sql.table.grids import Grid
from ttita_sql.table.metrics import number_scores
from ttita_sql.table.scale import Scale
from ttita_sql.table.series import Series
from ttita_sql.table.table import Table
from ttita_sql.table.values import as_numbers, plain, to_mask

from .comparison_networks import without_positions
from .experiments import markdown, train_and_fill
from .tasks import saved

BUCKETS = 169  # the paper's: one for each whole number of hours in a week
BASELINES = ("entity_mean", "entity_median", "hot_deck", "knn9")


def split(arguments: argparse.Namespace) -> tuple[pa.Table, pa.Table, pa.Array]:
    """Training rows; a copy of each test person for each wave, with that wave masked; and the masked values."""
    entity, period, target = map(quote, (arguments.entity, arguments.period, arguments.target))
    con = duckdb.connect()
    con.execute(f"""
        CREATE TABLE waves AS
        SELECT * REPLACE (dense_rank() OVER (ORDER BY md5({entity}::VARCHAR)) AS {entity}, {target}::DOUBLE AS {target})
        FROM (FROM {literal(arguments.table)} WHERE {target} IS NOT NULL QUALIFY count(*) OVER (PARTITION BY {entity}) > 1)""")
    ((people,),) = con.execute(f"SELECT max({entity}) FROM waves").fetchall()
    tested = min(people // 10, arguments.test_people)
    training = con.sql(
        f"FROM waves WHERE {entity} > {tested} AND {entity} <= {tested + (arguments.people or people)}"
    ).to_arrow_table()
    copies = con.sql(f"""
        SELECT w.* REPLACE (-copy AS {entity}, if(w.{period} = masked.{period}, NULL, w.{target}) AS {target}), w.{target} AS __truth
        FROM (SELECT *, row_number() OVER (ORDER BY {entity}, {period}) AS copy FROM waves WHERE {entity} <= {tested}) masked
        JOIN waves w USING ({entity}) ORDER BY copy, w.{period}""").to_arrow_table()
    return training, copies.drop_columns("__truth"), plain(copies["__truth"].filter(copies[arguments.target].is_null()))


def methods(arguments: argparse.Namespace, training: pa.Table, test: pa.Table) -> dict[str, Callable[[], pa.Array]]:
    index, target = (arguments.entity, arguments.period), arguments.target
    rows = np.flatnonzero(to_mask(plain(test[target]).is_null()))
    settings = {"target": target, "entity": index[0], "period": index[1], "options": json.loads(arguments.options)}

    @cache
    def baselines() -> dict[str, pa.Array]:
        both = pa.concat_tables([test, training])
        timeline = Series(*index, declared=True).sort(Table({name: plain(both[name]) for name in index}))
        known = plain(both[target])
        # Only training people lend values: a test person's other copies hold the answer.
        donors = np.unique(timeline.entities[timeline.order >= len(test)])
        column = Column(target, "number", grid=Grid(), scale=Scale.fit(as_numbers(known)))
        return dict(panel_fills(column, known, timeline, rows, donors))

    def network(tables: tuple[pa.Table, pa.Table] = (training, test), **more: Any) -> pa.Array:
        return train_and_fill(*tables, **settings | {"preset": "paper", "features": []} | more).fills.take(rows)

    def buckets() -> pa.Array:
        values = as_numbers(plain(training[target]))
        low, width = values.min(), max(1, np.ceil(np.ptp(values) / (BUCKETS - 1)))
        rounded = (
            pa.array(low + width * np.rint((as_numbers(plain(t[target])) - low) / width), from_pandas=True)
            for t in (training, test)
        )
        tables = tuple(
            t.set_column(t.column_names.index(target), target, r)
            for t, r in zip((training, test), rounded, strict=True)
        )
        return network(tables, kinds={target: "category"})

    return {name: partial(lambda name: baselines()[name], name) for name in BASELINES} | {
        "transformer": network,
        "no_positions": partial(network, build=without_positions),
        "cross_entropy": buckets,
        "default_target_only": partial(network, preset="auto"),
        "default": partial(network, preset="auto", features=None),
    }


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="a Parquet, CSV or JSON file with a row per person and wave")
    for name in ("entity", "period", "target"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--people", type=int, help="train on a subsample")
    parser.add_argument("--test-people", type=int, default=2_000)
    parser.add_argument("--options", default="{}", help="JSON of hyperparameters for every network")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args(argv)
    training, test, truth = split(arguments)

    def score(run: Callable[[], pa.Array]) -> dict[str, float]:
        rmse = number_scores(run(), truth)["rmse"]
        return {"rmse": rmse.value, "std_error": rmse.std_error}

    results = {
        name: saved(arguments.out, name, partial(score, run))
        for name, run in methods(arguments, training, test).items()
    }
    table = markdown(
        ["Method", "RMSE"], [[name, f"{r['rmse']:.4g} ± {r['std_error']:.3g}"] for name, r in results.items()]
    )
    (arguments.out / "tables.md").write_text(
        f"{len(training):,} training rows and {len(truth):,} masked cells\n\n{table}"
    )
    figure, axes = plt.subplots(figsize=(5, 3), layout="constrained")
    errors, spreads = ([result[key] for result in results.values()] for key in ("rmse", "std_error"))
    axes.errorbar(errors, list(results), xerr=spreads, fmt="o")
    axes.set(xlabel=f"RMSE of {arguments.target}")
    axes.invert_yaxis()
    figure.savefig(arguments.out / "rmse.png", dpi=110)


if __name__ == "__main__":
    main()
