"""Writes the query behind the table form of `ttita_impute`.

It knows the model's columns but not the source's, which it can only name as `__ttita_source`.
Only rows with gaps go to Python, with the rest of their series, and their fills are joined back by position.
"""

from .evidence_query import with_evidence
from .names import literal, quote
from .plan import Plan, Target, is_gap

OWN_COLUMNS = "__ttita_position, __ttita_wanted, __ttita_has_gap"


def impute_query(plan: Plan) -> str:
    draws = plan.options.draws
    copies = f", range(1, {draws + 1}) AS __ttita_draws(__ttita_draw)" if draws else ""
    keys = ["__ttita_draw", "__ttita_position"] if draws else ["__ttita_position"]
    has_gap = " OR ".join(f"({target.is_gap(quote(target.name))} AND {target.is_wanted})" for target in plan.targets)
    replaced = ", ".join(
        f"coalesce(__ttita_fills.__ttita_value_{i}, {quote(target.name)}) AS {quote(target.name)}"
        for i, target in enumerate(plan.targets)
    )
    added = [column for i, target in enumerate(plan.targets) for column in _details(target, i) if plan.options.details]
    added += ["__ttita_numbered.__ttita_draw AS draw"] if draws else []
    # The empty branch of the union gives the columns the source's own spelling, which REPLACE does not keep.
    return f"""
        WITH __ttita_numbered AS MATERIALIZED (
            SELECT *, {plan.wanted} AS __ttita_wanted, {has_gap} AS __ttita_has_gap FROM ({_numbered(plan)})
        ),
        __ttita_sent AS {"MATERIALIZED" if plan.series else "NOT MATERIALIZED"} ({_rows_to_send(plan)}),
        __ttita_run AS MATERIALIZED ({_begin(plan)}),
        __ttita_fills AS ({_fills(plan, copies)}),
        __ttita_done AS (
            SELECT __ttita_numbered.* REPLACE ({replaced}){"".join(", " + column for column in added)}
            FROM (FROM __ttita_numbered{copies}) AS __ttita_numbered LEFT JOIN __ttita_fills USING ({", ".join(keys)})
        )
        SELECT * EXCLUDE ({OWN_COLUMNS}{", __ttita_draw" if draws else ""})
        FROM ((FROM __ttita_source LIMIT 0) UNION ALL BY NAME (FROM __ttita_done))
        WHERE {plan.guard}
        ORDER BY {", ".join(f"{key} ASC" for key in keys)}"""


def _numbered(plan: Plan) -> str:
    """The source's rows with their positions, followed by the rows that `periods` adds."""
    numbered = "SELECT *, row_number() OVER () AS __ttita_position FROM __ttita_source"
    if not (plan.series and plan.options.periods):
        return numbered
    period, periods = quote(plan.series.period), ", ".join(map(literal, plan.options.periods))
    entity = f"{quote(plan.series.entity)}, " if plan.series.entity else ""
    order = f"{quote(plan.series.entity)} ASC NULLS LAST, {period} ASC" if plan.series.entity else f"{period} ASC"
    return f"""
        WITH __ttita_given AS MATERIALIZED ({numbered})
        FROM __ttita_given
        UNION ALL BY NAME
        SELECT *, (SELECT count(*) FROM __ttita_given) + row_number() OVER (ORDER BY {order}) AS __ttita_position
        FROM (
            SELECT {entity}cast_to_type(unnest([{periods}]), __ttita_example) AS {period}
            FROM (SELECT {entity}any_value({period}) AS __ttita_example FROM __ttita_given GROUP BY ALL)
            EXCEPT SELECT {entity}{period} FROM __ttita_given
        )"""


def _rows_to_send(plan: Plan) -> str:
    """Each row belongs to a `bundle` of `size` rows that must be filled together: its series, or itself alone."""
    lowered = ", ".join(f"lower({literal(name)})" for name in plan.columns)
    read = f"""
        SELECT __ttita_position AS position, __ttita_wanted AS wanted,
               __ttita_has_gap OR __ttita_position = 1 AS is_sent,  -- so that an absent column is an error without gaps too
               struct_pack(*COLUMNS(lambda c: list_contains([{lowered}], lower(c)))) AS cells
               {f", hash(*COLUMNS(* EXCLUDE ({OWN_COLUMNS}))) AS tiebreak" if plan.options.draws else ""}
        FROM __ttita_numbered"""
    if plan.series is None:
        repeat = "row_number() OVER (PARTITION BY cells ORDER BY tiebreak ASC)" if plan.options.draws else "1"
        return f"SELECT position, wanted, cells, {repeat} AS repeat_number, position AS bundle, 1 AS size FROM ({read}) WHERE is_sent"
    partition = f"PARTITION BY cells[{literal(plan.series.entity)}]" if plan.series.entity else ""
    return f"""
        SELECT position, wanted, cells, 0 AS repeat_number, min(position) OVER series AS bundle, count(*) OVER series AS size
        FROM ({read}) WINDOW series AS ({partition}) QUALIFY bool_or(is_sent) OVER series"""


def _begin(plan: Plan) -> str:
    """Tells Python how many rows will come, and how many gaps there are in columns that had none in training."""
    gaps = [is_gap(quote(name), plan.missing_values.get(name, [])) for name in plan.once_complete]
    counts = ", ".join(f"count(*) FILTER ({gap})" for gap in gaps)
    return f"""
        SELECT __ttita_begin(
            {literal(plan.pack())}, current_query_id(), (SELECT count(*) FROM __ttita_sent) * {plan.options.draws or 1},
            {f"(SELECT [{counts}] FROM __ttita_numbered)" if gaps and not plan.options.periods else "[]::BIGINT[]"}
        ) AS id"""


def _fills(plan: Plan, copies: str) -> str:
    """The fills by position and draw, in their columns' types, which the empty source lends."""
    typed = []
    for i, target in enumerate(plan.targets):
        for part in ["value", *(target.details if plan.options.details else [])]:
            cell = f"__ttita_fill.cells[{i + 1}].{part}"
            in_type = f"cast_to_type({cell}, {quote(target.name)})" if part in ("value", "low", "high") else cell
            typed.append(f"{in_type} AS __ttita_{part}_{i}")
    rows = f"FROM ({with_evidence(plan, 'FROM __ttita_sent', '__ttita_numbered')}){copies or ', (SELECT 1 AS __ttita_draw)'}"
    if plan.options.draws or plan.series:  # rows that are filled together then arrive together
        rows += " ORDER BY __ttita_draw ASC, bundle ASC"
    return f"""
        SELECT __ttita_fill.position AS __ttita_position, __ttita_fill.draw AS __ttita_draw, {", ".join(typed)}
        FROM (
            SELECT unnest(fills) AS __ttita_fill FROM (
                SELECT __ttita_fill_rows((SELECT id FROM __ttita_run), sent) AS fills FROM ({rows}) AS sent
            )
        ) LEFT JOIN (FROM __ttita_source LIMIT 0) ON false"""


def _details(target: Target, index: int) -> list[str]:
    columns = {"imputed": f"__ttita_fills.__ttita_value_{index} IS NOT NULL"}
    columns |= {part: f"__ttita_fills.__ttita_{part}_{index}" for part in target.details}
    return [f"{value} AS {quote(f'{target.name}_{suffix}')}" for suffix, value in columns.items()]
