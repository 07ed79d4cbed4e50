"""The `ttita` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import atexit
import gc
import io
import sys
from pathlib import Path
from typing import Annotated, Any

import duckdb
import typer

from ..errors import TtitaError
from .flags import FILE_FLAGS, FILLING_FLAGS, TRAINING_FLAGS, with_flags

# Imports make a million objects that all stay. At Python's own threshold of 700, collections take a fifth of their time.
OBJECTS_BETWEEN_COLLECTIONS = 200_000

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def option(summary: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=summary, metavar=metavar, show_default=False)


Input = Annotated[
    Path,
    typer.Argument(
        help="A CSV, JSON, Parquet, Excel, Stata or SPSS file, or a folder of Parquet files.",
        exists=True,
        show_default=False,
    ),
]


@app.callback()
def ttita() -> None:
    """Fill missing values in tables."""


@app.command()
@with_flags(*TRAINING_FLAGS, *FILLING_FLAGS, *FILE_FLAGS)
def impute(
    source: Input,
    output: Annotated[Path, option("The file to write. Its ending chooses the format.", "FILE", "--output", "-o")],
    database: Annotated[Path | None, option("A DuckDB file to keep the model in.", "FILE")] = None,
    model: Annotated[str | None, option("Apply this model of --database, and train nothing.", "NAME")] = None,
    ray: Annotated[bool, option("Fill Parquet with Ray Data. The output is a folder.", None, "--ray")] = False,
    workers: Annotated[int | None, option("Ray workers. Default: sized to the cluster.", "N")] = None,
    **flags: Any,
) -> None:
    """Train on a file, fill its gaps and write the result."""
    from .impute import impute_file

    impute_file(source, output, flags | {"database": database, "model": model, "ray": ray, "workers": workers})


@app.command()
@with_flags(*TRAINING_FLAGS, *FILE_FLAGS)
def report(
    source: Input,
    output: Annotated[Path, option("The page to write.", "FILE", "--output", "-o")] = Path("report.html"),
    table: Annotated[str | None, option("Read this table of SOURCE, which is then a DuckDB file.", "NAME")] = None,
    **flags: Any,
) -> None:
    """Write one HTML page on what is missing and how well it can be filled."""
    from .report import write_report

    write_report(source, output, table, flags)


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
    from ..frames.session import unwrapped

    return unwrapped(error) or str(error)


def main() -> None:
    # On Windows a pipe is cp1252, which has neither the lines of DuckDB's tables nor most of the world's scripts.
    for stream in sys.stdin, sys.stdout:
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors="surrogateescape")
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # the process is about to end, so nothing is gained by searching it for garbage
    try:
        app()
    except (TtitaError, duckdb.Error, OSError, UnicodeError) as error:
        sys.exit(f"Error: {explain(error)}")
    except RuntimeError as error:
        if "interrupted" not in str(error):  # how DuckDB reports Ctrl-C
            raise
        sys.exit(130)
