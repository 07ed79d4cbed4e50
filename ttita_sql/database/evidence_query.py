"""SQL that asks the source's own rows what a model's lookups should say, so that keys newer than the model are found."""

from .names import literal, quote
from .plan import Plan, is_gap


def with_evidence(plan: Plan, rows: str, source: str) -> str:
    """The query `rows`, which has a struct `cells`, with a struct `evidence` that has one field for each lookup.

    Where the row lacks the lookup's column, that field has the number of the source's rows that share the key and know
    the column, how many of them agree, and their value if that is most of them. Elsewhere its parts are NULL.
    """
    fields, joins = [], []
    for number, (column, *key) in enumerate(plan.lookups):
        tally = f"__ttita_tally_{number}"
        is_asked = f"NOT {_is_known(plan, column, f'g.cells[{literal(column)}]')}"
        matches = [
            f"CASE WHEN {is_asked} THEN g.cells[{literal(name)}] END = {tally}.key_{i}" for i, name in enumerate(key)
        ]
        fields.append(f"lookup_{number}: {{value: {tally}.value, count: {tally}.count, total: {tally}.total}}")
        joins.append(f"LEFT JOIN ({_tally(plan, column, key, source)}) AS {tally} ON {' AND '.join(matches)}")
    evidence = f"{{{', '.join(fields)}}}" if fields else "NULL::BOOLEAN"
    return f"SELECT g.*, {evidence} AS evidence FROM ({rows}) AS g {' '.join(joins)}"


def _tally(plan: Plan, column: str, key: list[str], source: str) -> str:
    """One row for each key that a gap needs."""
    keys = ", ".join(f"key_{i}" for i in range(len(key)))
    named = ", ".join(f"{quote(name)} AS key_{i}" for i, name in enumerate(key))
    has_value = _is_known(plan, column, quote(column))
    has_key = " AND ".join(_is_known(plan, name, quote(name)) for name in key)
    return f"""
        SELECT {keys}, max(rows) AS count, sum(rows)::BIGINT AS total,
               CASE WHEN 2 * max(rows) > sum(rows) THEN arg_max(value, rows) END AS value
        FROM (
            SELECT {keys}, value, count(*) AS rows
            FROM (SELECT {named}, {quote(column)} AS value FROM {source} WHERE {quote(column)} IS NOT NULL)
            SEMI JOIN (SELECT DISTINCT {named} FROM {source} WHERE NOT {has_value} AND {has_key}) USING ({keys})
            GROUP BY ALL
        )
        -- Each distinct value is tested once. The count keeps DuckDB from moving the test back to the rows.
        WHERE CASE WHEN rows > 0 THEN {_is_known(plan, column, "value")} END
        GROUP BY {keys}"""


def _is_known(plan: Plan, column: str, cell: str) -> str:
    """False for a gap, a blank and an infinity. DuckDB drops the branches for other types while it plans."""
    is_empty = f"""CASE
        WHEN typeof({cell}) = 'VARCHAR' THEN CASE  -- the first letter is far quicker to test, and settles most
            WHEN ascii({cell}::VARCHAR) NOT BETWEEN 33 AND 126 THEN regexp_full_match({cell}::VARCHAR, '[\\s\\p{{Z}}]*')
        END
        WHEN typeof({cell}) IN ('FLOAT', 'DOUBLE') THEN isinf(try_cast({cell} AS DOUBLE))
        WHEN typeof({cell}) = 'DATE' OR starts_with(typeof({cell}), 'TIMESTAMP') THEN isinf(try_cast({cell} AS DATE))
        END"""
    return f"(NOT ({is_gap(cell, plan.missing_values.get(column, []))} OR coalesce({is_empty}, false)))"
