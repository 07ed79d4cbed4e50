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
from ..errors import TtitaError
from ..files import atomic_output
from ..local_ray import local_cluster
from ..options import FillOptions, TrainOptions
from .flags import TRAINING, Flags, filling_options, training_options
from .formats import FILLED, SOURCE, check_writable, format_of, output_format, read_file, restore_aside, write_file
from .summary import EXACT_KINDS, column_notes, fill_and_count, rule_lines, rules_of, target_lines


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
            trained = connection.execute(f"FROM {call('ttita_train', SOURCE, training | {'model': model})}").fetchall()
            filling["version"] = trained[0][1]
        plan, methods = plan_for(connection, model, filling), {}
        rules = rules_of(connection, plan)
        if flags["ray"]:
            _fill_with_ray(connection, source, partial, model, flags["workers"], filling)
        elif any(rule["kind"] in EXACT_KINDS for rule in rules):
            methods = fill_and_count(connection, file.rows_to_fill, plan, filling | {"model": model})
        else:  # every fill is an estimate, so the details would cost time and tell nothing
            filled = call("ttita_impute", file.rows_to_fill, filling | {"model": model})
            connection.execute(f"CREATE TEMP TABLE {FILLED} AS FROM {filled}")
        summary = [
            *target_lines(connection, plan, methods),
            *rule_lines(rules),
            *column_notes(connection, plan, training),
        ]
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
