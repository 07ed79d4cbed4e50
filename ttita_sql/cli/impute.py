"""`ttita impute`: the whole job on a file."""

import glob
import os
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import duckdb

from .. import connect
from ..database.calls import call
from ..database.names import literal, quote
from ..database.plan import bracketed
from ..database.transfer import plan_for
from ..errors import NothingToFill, TtitaError
from ..files import atomic_output
from ..local_ray import local_cluster
from ..options import FillOptions, TrainOptions
from .filling import fill_rows
from .flags import TRAINING, Flags, filling_options, training_options
from .formats import FILLED, SOURCE, check_writable, format_of, output_format, read_file, restore_aside, write_file
from .summary import column_notes, rule_lines, rules_of, target_lines


def impute_file(source: Path, output: Path, flags: Flags) -> None:
    database, model = flags["database"], flags["model"] or quote(source.stem)
    training, filling = training_options(flags), filling_options(flags)
    _check_flags(source, output, flags, training, filling)
    with (
        atomic_output(output, [source, *([database] if database else [])], folder=flags["ray"]) as partial,
        connect(database or ":memory:", read_only=bool(flags["model"])) as connection,
    ):
        connection.execute("SET enable_progress_bar = false")  # ours says more
        trained_types = plan_for(connection, model, filling).column_types() if flags["model"] else {}
        file = read_file(connection, source, flags, trained_types)
        training = file.completed(training)
        # A slip in either of these must not cost a training.
        if flags["fill_where"]:
            connection.execute(f"FROM {SOURCE} WHERE {bracketed(flags['fill_where'])} LIMIT 0").fetchall()
        if not flags["ray"]:
            check_writable(connection, file, partial, flags["draws"] or 1)
        if not flags["model"]:
            filling["version"] = _train(connection, model, training, flags)
        if not flags["model"] and filling["version"] is None:
            connection.execute(f"CREATE TEMP TABLE {FILLED} AS FROM {file.rows_to_fill}")
            summary = [
                "No cell is missing, so the rows are written as they are.",
                *column_notes(connection, training, []),
            ]
        else:
            plan, methods = plan_for(connection, model, filling), {}
            rules = rules_of(connection, plan)
            if flags["ray"]:
                _fill_with_ray(connection, source, partial, model, flags["workers"], filling)
            else:
                methods = fill_rows(connection, file.rows_to_fill, plan, rules, filling | {"model": model})
            notes = column_notes(connection, training | {"missing_values": plan.missing_values}, plan.targets)
            summary = [*target_lines(connection, plan, methods), *rule_lines(rules), *notes]
        if not flags["ray"]:
            restore_aside(connection, file, flags["draws"])
            write_file(connection, file, partial)
    print(*summary, *file.notes, f"Wrote {output}", sep="\n")


def _check_flags(source: Path, output: Path, flags: Flags, training: dict[str, Any], filling: dict[str, Any]) -> None:
    """Whatever can be refused is refused before minutes of training."""
    TrainOptions.parse(training)
    FillOptions.parse(filling)
    if not flags["ray"]:
        output_format(output, source)
    elif find_spec("ray") is None:
        raise TtitaError("--ray needs Ray. Install this package with its extra [ray].")
    elif format_of(source) != "parquet":
        raise TtitaError("--ray reads Parquet only.")
    if flags["model"] and not flags["database"]:
        raise TtitaError("--model needs the --database that holds it.")
    if flags["version"] and not flags["model"]:
        raise TtitaError("--version needs a --model.")
    # --kind also tells the reader which columns are text.
    unused = [option.flag for option in TRAINING if training[option.name] and option.name not in (*filling, "kinds")]
    if flags["model"] and unused:
        raise TtitaError(f"--model applies a stored model, so {unused[0]} would have no effect.")


def _train(connection: duckdb.DuckDBPyConnection, model: str, training: dict[str, Any], flags: Flags) -> int | None:
    """The model's version, or None for a complete file of which only a copy is wanted."""
    try:
        return int(
            connection.execute(f"FROM {call('ttita_train', SOURCE, training | {'model': model})}").fetchall()[0][1]
        )
    except duckdb.Error as error:
        needs_a_model = any(flags[name] for name in ("database", "draws", "periods", "ray"))
        if needs_a_model or NothingToFill.__name__ not in str(error):
            raise
        profile = call("ttita_missing", SOURCE, {name: training[name] for name in ("kinds", "missing_values")})
        if connection.execute(f"FROM {profile} WHERE missing > 0").fetchall():
            raise
        return None


def _fill_with_ray(
    connection: duckdb.DuckDBPyConnection,
    source: Path,
    output: Path,
    model: str,
    workers: int | None,
    filling: dict[str, Any],
) -> None:
    with nullcontext() if "RAY_ADDRESS" in os.environ else local_cluster():
        from ..ray import impute_parquet

        impute_parquet(str(source.resolve()), str(output), connection, model, workers, **filling)
    parts = literal(f"{glob.escape(str(output))}/*.parquet")
    connection.execute(f"CREATE TEMP VIEW {FILLED} AS FROM read_parquet({parts}, hive_partitioning = false)")
