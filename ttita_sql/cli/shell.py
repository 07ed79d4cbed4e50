"""`ttita sql`: scripts, commands and a prompt."""

import contextlib
import shutil
import sys
from pathlib import Path

import duckdb
from sqlglot import Dialect, TokenType
from sqlglot.errors import TokenError

from .. import connect
from ..errors import TtitaError
from . import explain

SHOWN_ROWS = 100
DUCKDB = Dialect.get_or_raise("duckdb")


def run(connection: duckdb.DuckDBPyConnection, text: str) -> None:
    # A pipe gets every row and column. A terminal gets what fits.
    terminal = sys.stdout.isatty()
    limits = (
        {"max_rows": SHOWN_ROWS, "max_width": shutil.get_terminal_size().columns}
        if terminal
        else {"max_rows": 2**31 - 1, "max_width": 2**31 - 1}
    )
    for statement in connection.extract_statements(text):
        # DuckDB 2.0 cannot show a statement that has a comment after its semicolon.
        result = connection.sql(statement.query[: final_semicolon(statement.query)])
        if result is not None and statement.type.name.startswith("CREATE"):
            result.fetchall()  # DuckDB 2.0 gives a count here, mostly with no row, which is not worth a table
        elif result is not None:
            result.show(max_col_width=60 if terminal else 2**31 - 1, **limits)  # type: ignore[arg-type]


def final_semicolon(text: str) -> int | None:
    """Where the text's last token is, if that is a semicolon. One inside a string or a comment is no token."""
    try:
        tokens = DUCKDB.tokenize(text)
    except TokenError:  # an open quote
        return None
    return tokens[-1].start if tokens and tokens[-1].token_type == TokenType.SEMICOLON else None


def prompt(connection: duckdb.DuckDBPyConnection) -> None:
    with contextlib.suppress(ImportError):  # line editing, where Python has it
        import readline  # noqa: F401
    print("End each statement with a semicolon. Ctrl-D or .quit leaves.")
    text = ""
    while True:
        try:
            line = input("   ... " if text else "ttita> ")
            if not text and line.strip() in (".quit", ".exit"):
                return
            text = f"{text}{line}\n".lstrip()
            if final_semicolon(text) is not None:
                statement, text = text, ""
                run(connection, statement)
        except EOFError:
            return print()
        except KeyboardInterrupt:
            text = ""
            print()
        except (duckdb.Error, RuntimeError) as error:
            print(f"Error: {explain(error)}", file=sys.stderr)


def run_sql(database: str, scripts: list[Path], commands: list[str], read_only: bool) -> None:
    if database.endswith(".sql"):
        raise TtitaError(f"The database comes before the scripts, as in: ttita sql :memory: {database}")
    texts = [script.read_text("utf-8-sig") for script in scripts] + commands
    with connect(database, read_only=read_only) as connection:
        connection.execute("SET enable_progress_bar = false")  # ours says more
        if not texts and sys.stdin.isatty():
            return prompt(connection)
        for text in texts or [sys.stdin.read().removeprefix("\ufeff")]:
            run(connection, text)
