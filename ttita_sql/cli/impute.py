"""`ttita impute`: the whole job on a file."""

import os
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import duckdb

from .. import connect
from ..database.calls import call
from ..database.names import literal, quote
from ..database.plan import Plan, bracketed
from ..database.registry import Registry
from ..database.transfer import plan_for
from ..errors import TtitaError
from ..files import atomic_output
from ..local_ray import local_cluster
from ..options import FillOptions
from .flags import Flags, filling_options, training_options
from .tables import SOURCE, WITH_TEXT, ending, keeps_text, read_file, write_file

PROFILED_ROWS = 200_000


def impute_file(flags: Flags) -> None:
    source, output, database = Path(flags["source"]), Path(flags["output"]), flags["database"]
    training, filling = training_options(flags), filling_options(flags)
    _check_flags(flags, training, filling)
    inputs = [source, *([Path(database)] if database else [])]
    with (
        atomic_output(output, inputs, folder=flags["ray"]) as partial,
        connect(database or ":memory:", read_only=bool(flags["model"])) as connection,
    ):
        connection.execute("SET enable_progress_bar = false")  # ours says more
        file, model = read_file(connection, source, flags), flags["model"] or quote(source.stem)
        if flags["ray"] and file.format != "parquet":
            raise TtitaError("--ray reads Parquet only.")
        if flags["fill_where"]:  # a slip here must not cost a training
            connection.execute(f"FROM {SOURCE} WHERE {bracketed(flags['fill_where'])} LIMIT 0").fetchall()
        if not flags["model"]:
            trained = connection.execute(f"FROM {call('ttita_train', SOURCE, training | {'model': model})}").fetchall()
            filling["version"] = trained[0][1]
        plan = plan_for(connection, model, filling)
        if flags["ray"]:
            with nullcontext() if "RAY_ADDRESS" in os.environ else local_cluster():
                from ..ray import impute_parquet

                impute_parquet(str(source.resolve()), str(partial), connection, model, flags["workers"], **filling)
            connection.execute(
                f"CREATE TEMP VIEW __ttita_filled AS FROM read_parquet({literal(str(partial / '*.parquet'))})"
            )
        else:
            rows = WITH_TEXT if keeps_text(file, output) else SOURCE
            connection.execute(
                f"CREATE TEMP TABLE __ttita_filled AS FROM {call('ttita_impute', rows, filling | {'model': model})}"
            )
            write_file(connection, "__ttita_filled", file, partial)
        summary = _summary(connection, plan, training)
    print(summary, f"Wrote {output}", sep="\n")


def _check_flags(flags: Flags, training: dict[str, Any], filling: dict[str, Any]) -> None:
    """Whatever can be refused is refused before minutes of training."""
    FillOptions.parse(filling)
    if not flags["ray"]:
        ending(Path(flags["output"]))
    elif find_spec("ray") is None:
        raise TtitaError("--ray needs Ray. Install this package with its extra [ray].")
    if flags["model"] and not flags["database"]:
        raise TtitaError("--model needs the --database that holds it.")
    if flags["version"] and not flags["model"]:
        raise TtitaError("--version needs a --model.")
    if flags["model"] and (
        unused := [name for name, value in training.items() if value and name not in (*filling, "kinds")]
    ):
        raise TtitaError(f"--model applies a stored model, so the training option {unused[0]} would have no effect.")


def _summary(connection: duckdb.DuckDBPyConnection, plan: Plan, training: dict[str, Any]) -> str:
    scores = {
        row["target"]: row
        for version in Registry(plan.call).versions()
        if version.id in plan.model_ids
        for row in version.summary["targets"]
    }
    counts = ", ".join(f"count(*) FILTER ({target.is_gap(quote(target.name))})" for target in plan.targets)
    copies = plan.options.draws or 1
    (before,), (after,) = (
        connection.execute(f"SELECT count(*), {counts} FROM {rows}").fetchall() for rows in (SOURCE, "__ttita_filled")
    )
    added = after[0] // copies - before[0]
    lines = []
    for target, missing, left in zip(plan.targets, before[1:], after[1:], strict=True):
        row = scores[target.name]
        lines.append(
            f"{target.name} ({target.kind}): filled {missing + added - left // copies:,} of {missing + added:,} cells. "
            f"Held-out {row['metric']} {row['score']:.4g}, against {row['baseline_score']:.4g} for the {row['baseline']}."
            + (f" {row['note']}" if row["note"] else "")
        )
    # Profiling holds its rows in memory, and the first ones are enough for these notes.
    profile = call("ttita_missing", "first_rows", {name: training[name] for name in ("kinds", "missing_values")})
    notes = (
        f"WITH first_rows AS (FROM {SOURCE} LIMIT {PROFILED_ROWS}) SELECT column_name || ': ' || note FROM {profile}"
    )
    lines += [note for (note,) in connection.execute(f"{notes} WHERE missing > 0 AND note IS NOT NULL").fetchall()]
    return "\n".join(lines)
