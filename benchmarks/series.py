"""Four real series with 12% of their values hidden: this product beside linear interpolation and PyPOTS's SAITS."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

import ttita_sql

from .tasks import Task, show

# Each task with its entity and period, which the peers always get. The product finds those that it is not given.
SERIES = [
    (
        Task("population", "panel", "gapminder", ["pop"], options={"entity": "country", "period": "year"}),
        "country",
        "year",
    ),
    (Task("life_expectancy", "panel", "gapminder", ["life_exp"]), "country", "year"),
    (
        Task("employment", "panel", None, ["employed"], options={"entity": "series_id", "period": "month"}),
        "series_id",
        "month",
    ),
    (Task("electricity", "panel", None, ["demand"]), None, "time"),
]
WINDOW, STRIDE = 48, 12  # of SAITS, in steps
UPDATES, BATCH = 2_000, 32


def product(con: duckdb.DuckDBPyConnection, task: Task) -> pd.Series:
    task.train(con)
    return con.sql(f"FROM ttita_impute('gappy', model := '{task.name}', rounded := false)").df()[task.targets[0]]


def interpolation(entities: list[pd.Series]) -> pd.Series:
    return pd.concat([values.interpolate(limit_direction="both") for values in entities])


def saits(entities: list[pd.Series]) -> pd.Series:
    """On the target alone, standardized for each entity. A gap gets the mean over the windows that hold it."""
    import torch
    from pypots.imputation import SAITS

    length = min(WINDOW, *map(len, entities))
    standardized = pd.concat([(values - values.mean()) / values.std() for values in entities])
    windows = np.array(
        [
            values.index[start : start + length]
            for values in entities
            for start in sorted({*range(0, len(values) - length, STRIDE), len(values) - length})
        ]
    )
    inputs = {"X": standardized.sort_index().to_numpy()[windows][:, :, None]}
    torch.manual_seed(0)
    np.random.seed(0)
    sizes = {"n_layers": 2, "d_model": 64, "n_heads": 4, "d_k": 16, "d_v": 16, "d_ffn": 128}
    model = SAITS(length, 1, **sizes, batch_size=BATCH, epochs=UPDATES * BATCH // len(windows), verbose=False)
    model.fit(inputs)
    filled = pd.Series(model.impute(inputs).ravel()).groupby(windows.ravel()).mean()
    return pd.concat([filled[values.index] * values.std() + values.mean() for values in entities])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", default=["ttita", "interpolation", "saits"])
    arguments = parser.parse_args()
    for task, entity, period in SERIES:
        with ttita_sql.connect() as con:
            task.load(con, arguments.folder)
            gappy, truth = con.table("gappy").df(), con.table("truth").df()[task.targets[0]]
            is_hidden, ordered = gappy[task.targets[0]].isna() & truth.notna(), gappy.sort_values(period)
            groups = [rows for _, rows in ordered.groupby(entity)] if entity else [ordered]
            entities = [rows[task.targets[0]] for rows in groups]
            methods: dict[str, Callable[[], pd.Series]] = {
                "ttita": partial(product, con, task),
                "interpolation": partial(interpolation, entities),
                "saits": partial(saits, entities),
            }
            for name in arguments.methods:
                start = time.process_time()
                errors = (methods[name]().sort_index() - truth)[is_hidden]
                show(
                    f"{task.name} {name}",
                    rmse=float(np.sqrt((errors**2).mean())),
                    mape=float((errors / truth[is_hidden]).abs().mean()),
                    cpu_seconds=time.process_time() - start,
                )


if __name__ == "__main__":
    main()
