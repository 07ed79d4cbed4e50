"""Workbooks and survey files hold only doubles, texts and coarse times. What would not fit is written as text."""

import duckdb

from ...database.names import quote

NUMBERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "DECIMAL", "FLOAT", "DOUBLE")
TIMES = ("DATE", "TIME", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS")
NARROWED = "__ttita_narrowed"
EXACT_DIGITS = 15


def narrowed(connection: duckdb.DuckDBPyConnection, query: str, first_day: str) -> duckdb.DuckDBPyRelation:
    """The rows of `query` in the types DOUBLE, BOOLEAN, DATE, TIME, TIMESTAMP and VARCHAR."""
    connection.execute(f"CREATE OR REPLACE TEMP TABLE {NARROWED} AS {query}")
    table = connection.table(NARROWED)
    plans = [_plan(quote(name), str(type_), first_day) for name, type_ in zip(table.columns, table.types, strict=True)]
    (fitting,) = table.aggregate(", ".join(f"coalesce(bool_and({fits}), true)" for fits, _, _ in plans)).fetchall()
    cells = [native if fits else text for (_, native, text), fits in zip(plans, fitting, strict=True)]
    return table.select(", ".join(f"{cell} AS {quote(name)}" for cell, name in zip(cells, table.columns, strict=True)))


def _plan(cell: str, sql_type: str, first_day: str) -> tuple[str, str, str]:
    """SQL for whether a cell fits the format's own type, for the cell in that type, and for it as text."""
    text = f"{cell}::VARCHAR"
    if sql_type.startswith(("STRUCT", "MAP")) or sql_type.endswith("]"):
        return "false", text, f"to_json({cell})::VARCHAR"
    if sql_type in ("FLOAT", "DOUBLE"):
        return f"NOT isinf({cell})", f"nullif({text}::DOUBLE, 'nan')", f"nullif({text}, 'nan')"
    if sql_type.removeprefix("U").startswith(NUMBERS):
        digits = f"ltrim(regexp_replace({text}, '[^0-9]', '', 'g'), '0')"
        significant = f"if(contains({text}, '.') AND abs({cell}) < 1e{EXACT_DIGITS}, rtrim({digits}, '0'), {digits})"
        return f"length({significant}) <= {EXACT_DIGITS}", f"{text}::DOUBLE", text
    if sql_type in TIMES:
        in_whole_seconds = f"NOT contains({text}, '.')"
        if sql_type == "TIME":
            return f"{in_whole_seconds} AND hour({cell}) < 24", cell, text
        in_range = f"{cell}::DATE BETWEEN DATE '{first_day}' AND DATE '9999-12-31'"
        return f"{in_whole_seconds} AND {in_range}", cell if sql_type == "DATE" else f"{cell}::TIMESTAMP", text
    return "true", cell if sql_type == "BOOLEAN" else text, text
