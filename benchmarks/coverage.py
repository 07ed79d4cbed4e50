"""How often pooled 95% intervals cover the truth, on simulated tables with 30% missing at random.

y = 1 + x + 0.5 z + 0.5 (z^2 - 1) + 0.8 [group b] + noise, and y goes missing more often where x and z are high.
The estimates are the mean of y and the slope of y on x.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from unittest import mock

import duckdb
import numpy as np
import pandas as pd

import ttita_sql
from ttita_sql.predictors import posterior

from .tasks import show

TRUTH = {"mean": 1.4, "slope": 1.25}  # z has the slope 0.5 on x
ANALYSES = """
    SELECT draw, count(*) AS n, avg(y) AS mean, var_samp(y) / n AS mean_variance, regr_slope(y, x) AS slope,
           -- The sandwich estimate, since the line leaves out a curve.
           sum((dx * residual) ** 2) / sum(dx ** 2) ** 2 * n / (n - 2) AS slope_variance
    FROM (SELECT *, x - avg(x) OVER d AS dx, y - avg(y) OVER d - regr_slope(y, x) OVER d * dx AS residual
          FROM completed WINDOW d AS (PARTITION BY draw))
    GROUP BY draw"""


def simulate(seed: int, rows: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    z = 0.5 * x + 0.75**0.5 * random.normal(size=rows)
    group = random.choice(["a", "b"], rows)
    y = 1 + x + 0.5 * z + 0.5 * (z**2 - 1) + 0.8 * (group == "b") + 1.5 * random.normal(size=rows)
    missing = random.random(rows) < 1 / (1 + np.exp(1 - 0.7 * x - 0.4 * z))
    return pd.DataFrame({"x": x, "z": z, "grp": pd.Categorical(group), "y": np.where(missing, np.nan, y)})


def intervals(con: duckdb.DuckDBPyConnection, completed: pd.DataFrame) -> dict[str, dict[str, float]]:
    if "draw" not in completed:  # two equal copies pool to the plain interval of one
        completed = pd.concat([completed.assign(draw=draw) for draw in (1, 2)])
    con.register("completed", completed)
    pools = ", ".join(f"ttita_pool({name}, {name}_variance, df := n - 2)" for name in TRUTH)
    return dict(zip(TRUTH, con.execute(f"SELECT {pools} FROM ({ANALYSES})").fetchall()[0], strict=True))


def methods(
    con: duckdb.DuckDBPyConnection, table: pd.DataFrame, draws: int, seed: int
) -> dict[str, Callable[[], pd.DataFrame]]:
    def drawn() -> pd.DataFrame:
        return con.sql(f"FROM ttita_impute('t', draws := {draws}, seed := {seed})").df()

    def fixed_weights() -> pd.DataFrame:
        with mock.patch.object(posterior, "normal", lambda key, shape: np.zeros(shape)):
            return drawn()

    def forest() -> pd.DataFrame:
        import miceforest

        # y is the only column with gaps, so one iteration is converged.
        kernel = miceforest.ImputationKernel(table, num_datasets=draws, random_state=seed)
        kernel.mice(1, num_threads=1)
        return pd.concat([kernel.complete_data(draw).assign(draw=draw) for draw in range(draws)])

    return {
        "draws": drawn,
        "fixed_weights": fixed_weights,
        "single": lambda: con.sql("FROM ttita_impute('t')").df(),
        "miceforest": forest,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=1_000)
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--methods", nargs="+", default=["draws", "fixed_weights", "single", "miceforest"])
    arguments = parser.parse_args()
    found = defaultdict(list)
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.tables):
        with ttita_sql.connect() as con:
            con.register("t", table := simulate(seed, arguments.rows))
            if arguments.methods != ["miceforest"]:
                con.execute("CALL ttita_train('t')").fetchall()
            for method in arguments.methods:
                for name, pooled in intervals(con, methods(con, table, arguments.draws, seed)[method]()).items():
                    true = TRUTH[name]
                    found[method, name].append(
                        (pooled["low"] <= true <= pooled["high"], pooled["estimate"] - true, pooled["std_error"])
                    )
    for (method, name), results in found.items():
        covered, errors, claimed = np.array(results).T
        show(
            f"{method} {name}",
            coverage=covered.mean(),
            bias=errors.mean(),
            spread=errors.std(),
            std_error=claimed.mean(),
        )


if __name__ == "__main__":
    main()
