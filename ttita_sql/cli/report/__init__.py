"""`ttita report`: one self-contained HTML page."""

from importlib import resources
from pathlib import Path
from typing import Any

import duckdb
import jinja2
import pyarrow as pa

from ... import connect
from ...database.calls import call
from ...database.names import literal, name_parts, quote
from ...database.plan import Plan
from ...database.transfer import plan_for
from ...errors import find_name
from ...files import atomic_output
from ...table.values import gaps, learnable, plain
from ..flags import Flags, filling_options, training_options
from ..formats import SOURCE, read_file
from ..summary import rules_of
from .patterns import missing_together
from .series_plot import plot_series
from .targets import Fills, describe_target

MODEL = "report"


def write_report(source: Path, output: Path, table: str | None, flags: Flags) -> None:
    with atomic_output(output, [source]) as partial, connect() as connection:
        connection.execute("SET enable_progress_bar = false")  # ours says more
        training = training_options(flags)
        if table:
            connection.execute(f"ATTACH {literal(str(source.resolve()))} AS given (READ_ONLY)")
            connection.execute(f"CREATE TEMP VIEW {SOURCE} AS FROM {quote('given', *name_parts(table))}")
        else:
            training = read_file(connection, source, flags).completed(training)
        facts = _facts(connection, training, filling_options(flags))
        template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
        page = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(template)
        partial.write_text(page.render(title=table or source.name, **facts), "utf-8")
    print(f"Wrote {output}")


def _facts(connection: duckdb.DuckDBPyConnection, training: dict[str, Any], filling: dict[str, Any]) -> dict[str, Any]:
    def fetch(function: str, options: dict[str, Any]) -> pa.Table:
        return connection.sql(f"FROM {call(function, SOURCE, options)}").to_arrow_table()

    columns = fetch("ttita_missing", {name: training[name] for name in ("kinds", "missing_values")}).to_pylist()
    fetch("ttita_train", training | {"model": MODEL})
    plan = plan_for(connection, MODEL, filling)
    before = connection.table(SOURCE).to_arrow_table()
    after = fetch("ttita_impute", filling | {"model": MODEL, "details": True})
    scores, importance = [], []
    if any(target.kind != "key" for target in plan.targets):  # a key is only looked up, so there is nothing to compare
        scores = fetch("ttita_evaluate", training).to_pylist()
        importance = fetch("ttita_importance", {"model": MODEL, "device": filling["device"]}).to_pylist()
    targets, series = [], plan.parts()[0].model.series
    for fills in _fills(plan, before, after):
        own_scores, own_inputs = ([row for row in rows if row["target"] == fills.name] for rows in (scores, importance))
        plot = plot_series(fills, before, series) if series else None
        targets.append(describe_target(fills, before, own_scores, own_inputs) | {"plot": plot})
    codes = training["missing_values"]
    lacking = {
        name: gaps(name, plain(before[name]), codes.get(find_name(name, codes), [])) for name in before.column_names
    }
    return {
        "rows": len(before),
        "columns": columns,
        "together": missing_together(lacking),
        "rules": rules_of(connection, plan),
        "targets": targets,
    }


def _fills(plan: Plan, before: pa.Table, after: pa.Table) -> list[Fills]:
    # By position, since the source may have a column of its own with a name such as price_method.
    added = iter(after.columns[before.num_columns :])
    return [
        Fills(
            target.name,
            target.kind,
            known=learnable(target.name, plain(before[target.name]), target.missing_values),
            filled=plain(after.column(before.column_names.index(target.name))),
            details={suffix: plain(next(added)) for suffix in ["imputed", *target.details]},
        )
        for target in plan.targets
    ]
