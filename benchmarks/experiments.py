"""Trains and fills below the SQL layer, where a comparison network can take the product's place."""

from typing import Any, NamedTuple
from unittest import mock

import pyarrow as pa

from ttita_sql.imputer.filling import Part, Request, fill
from ttita_sql.imputer.selection import select_columns
from ttita_sql.imputer.training import plan_training, train
from ttita_sql.options import FillOptions, TrainOptions
from ttita_sql.predictors.transformer import building
from ttita_sql.steps import finish

from .comparison_networks import Build
from .tasks import timed


class Outcome(NamedTuple):
    fills: pa.Array
    facts: dict[str, float]


def train_and_fill(training: pa.Table, test: pa.Table, build: Build = building.build_network, **given: Any) -> Outcome:
    """Fills the first target's gaps in `test` with the network alone. One that loses to the mode is shown losing."""
    alone = {"fallback": False, "find_rules": False}
    options = TrainOptions.parse(given | {"options": alone | given.get("options", {})})
    target, request = options.target[0], Request(FillOptions(rounded=False))
    with mock.patch.object(building, "build_network", build):
        trained, seconds = timed(lambda: finish(train(plan_training(select_columns(training, {}, options), options))))
        filled, filling = timed(lambda: finish(fill([Part(trained.model, [target])], test, request)))
    parameters = sum(array.size for array in trained.model.predictors["transformer"].weights.values())
    return Outcome(
        filled[target].value,
        {"train_s": seconds, "rows_per_s": test[target].null_count / filling, "parameters": parameters},
    )


def markdown(header: list[str], rows: list[list[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return (
        "\n".join(
            "| " + " | ".join(str(cell).replace("|", "\\|").replace("\n", " ") for cell in line) + " |"
            for line in lines
        )
        + "\n"
    )
