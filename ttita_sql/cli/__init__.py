"""The `ttita` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import duckdb
import typer

from ..errors import TtitaError

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def option(summary: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=summary, metavar=metavar, show_default=False)


Input = Annotated[
    Path, typer.Argument(help="A CSV, TSV, JSON or Parquet file, or a folder of Parquet files.", exists=True)
]
Target = Annotated[list[str] | None, option("A column to fill; repeatable. Default: all that have gaps.", "COLUMN")]
Features = Annotated[list[str] | None, option("An input column; repeatable. Default: all.", "COLUMN", "--feature")]
Exclude = Annotated[list[str] | None, option("A column to leave out; repeatable.", "COLUMN")]
Kinds = Annotated[list[str] | None, option("Override a column's kind; repeatable.", "COLUMN=KIND", "--kind")]
Codes = Annotated[
    list[str] | None, option("A code that means missing in one column; repeatable.", "COLUMN=CODE", "--missing-value")
]
Entity = Annotated[str | None, option("A panel's entity column.", "COLUMN")]
Period = Annotated[str | None, option("A panel's time column.", "COLUMN")]
Effort = Annotated[str | None, option("fast, normal (default) or best.", "EFFORT")]
Preset = Annotated[str | None, option("auto (default) or paper.", "PRESET")]
Expert = Annotated[list[str] | None, option("One hyperparameter; repeatable.", "KEY=VALUE", "--option")]
MaxSeconds = Annotated[float | None, option("Stop training after this long.", "SECONDS")]
Seed = Annotated[int | None, option("Default: 0.", "N")]
Device = Annotated[str | None, option("auto (default), cpu, cuda or mps.", "DEVICE")]
Delimiter = Annotated[str | None, option("CSV: the field separator. Default: detected.", "CHARACTER")]
Skip = Annotated[int | None, option("CSV: lines above the header.", "N")]
Na = Annotated[
    list[str] | None, option("CSV: a text that means missing in every column; repeatable. '' for none.", "TEXT")
]
DecimalComma = Annotated[bool, option("CSV: numbers are written as 1,5.", None, "--decimal-comma")]
DateFormat = Annotated[str | None, option("CSV: how dates are written, such as %d/%m/%Y.", "FORMAT")]
Encoding = Annotated[str, option("CSV: utf-8 (default), utf-16 or latin-1.", "NAME")]


@app.callback()
def ttita() -> None:
    """Fill missing values in tables with transformers."""


@app.command()
def impute(
    source: Input,
    output: Annotated[Path, option("The file to write. Its ending chooses the format.", "FILE", "--output", "-o")],
    target: Target = None,
    features: Features = None,
    exclude: Exclude = None,
    kinds: Kinds = None,
    missing_values: Codes = None,
    entity: Entity = None,
    period: Period = None,
    effort: Effort = None,
    preset: Preset = None,
    options: Expert = None,
    max_seconds: MaxSeconds = None,
    seed: Seed = None,
    device: Device = None,
    details: Annotated[
        bool, option("Add columns that flag each fill, with its confidence.", None, "--details")
    ] = False,
    min_confidence: Annotated[float | None, option("Leave less confident cells missing.", "0..1")] = None,
    fill_where: Annotated[str | None, option("Fill only the rows where this SQL condition holds.", "SQL")] = None,
    draws: Annotated[int | None, option("Write this many completed copies.", "M")] = None,
    periods: Annotated[
        list[str] | None,
        option("Panels: a period that every entity should have; repeatable.", "PERIOD", "--add-period"),
    ] = None,
    database: Annotated[Path | None, option("A DuckDB file to keep the model in.", "FILE")] = None,
    model: Annotated[str | None, option("Apply this model of --database, and train nothing.", "NAME")] = None,
    version: Annotated[int | None, option("The version of --model. Default: the newest.", "N")] = None,
    ray: Annotated[bool, option("Fill Parquet with Ray Data. The output is a folder.", None, "--ray")] = False,
    workers: Annotated[int | None, option("Ray workers. Default: sized to the cluster.", "N")] = None,
    delimiter: Delimiter = None,
    skip: Skip = None,
    na: Na = None,
    decimal_comma: DecimalComma = False,
    date_format: DateFormat = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Train on a file, fill its gaps and write the result."""
    given = dict(locals())
    from .impute import impute_file

    impute_file(given)


@app.command()
def report(
    source: Input,
    output: Annotated[Path, option("The page to write.", "FILE", "--output", "-o")] = Path("report.html"),
    target: Target = None,
    features: Features = None,
    exclude: Exclude = None,
    kinds: Kinds = None,
    missing_values: Codes = None,
    entity: Entity = None,
    period: Period = None,
    effort: Effort = None,
    preset: Preset = None,
    options: Expert = None,
    max_seconds: MaxSeconds = None,
    seed: Seed = None,
    device: Device = None,
    table: Annotated[str | None, option("Read this table of SOURCE, which is then a DuckDB file.", "NAME")] = None,
    delimiter: Delimiter = None,
    skip: Skip = None,
    na: Na = None,
    decimal_comma: DecimalComma = False,
    date_format: DateFormat = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Write one HTML page on what is missing and how well it can be filled."""
    given = dict(locals())
    from .report import write_report

    write_report(given)


@app.command()
def sql(
    database: Annotated[str, typer.Argument(help="A DuckDB file, or :memory:.")] = ":memory:",
    scripts: Annotated[list[Path] | None, typer.Argument(help="SQL files to run.", exists=True, dir_okay=False)] = None,
    commands: Annotated[
        list[str] | None, option("SQL to run after the scripts; repeatable.", "SQL", "--command", "-c")
    ] = None,
    read_only: Annotated[bool, option("Open the database read-only.", None, "--read-only")] = False,
) -> None:
    """Run SQL with the functions loaded: scripts, -c text, standard input or a prompt."""
    from .shell import run_sql

    run_sql(database, scripts or [], commands or [], read_only)


@app.command()
def dbt_package() -> None:
    """Print the folder of the dbt package, for packages.yml."""
    print(Path(__file__).parent.parent / "dbt_package")


def explain(error: Exception) -> str:
    """The message, without DuckDB's wrapping of a Python exception."""
    ours = re.search(r"TtitaError: (.*?)(\n\nAt:\n|\n\nLINE |$)", str(error), re.DOTALL)
    return ours[1] if ours else str(error)


def main() -> None:
    try:
        app()
    except (TtitaError, duckdb.Error, OSError, UnicodeError) as error:
        sys.exit(f"Error: {explain(error)}")
    except RuntimeError as error:
        if "interrupted" not in str(error):  # how DuckDB reports Ctrl-C
            raise
        sys.exit(130)
