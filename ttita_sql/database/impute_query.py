"""Writes the query behind the table form of `ttita_impute`.

It knows the model's columns but not the source's, which it can only name as `__ttita_source`.
Only rows with gaps go to Python, packed into full batches, and their fills are joined back by position.
"""

from .names import literal, quote
from .plan import Plan, Target


def impute_query(plan: Plan) -> str:
    draws = plan.options.draws
    copies = f"range(1, {(draws or 1) + 1}) AS __ttita_draws(__ttita_draw)"
    lowered = ", ".join(f"lower({literal(name)})" for name in plan.columns)
    wanted = ", ".join(target.is_wanted for target in plan.targets)
    gap = " OR ".join(f"({target.is_gap(quote(target.name))} AND {target.is_wanted})" for target in plan.targets)
    read = f"""
        SELECT __ttita_position AS position, [{wanted}] AS wanted, {gap} AS has_gap,
               struct_pack(*COLUMNS(lambda c: list_contains([{lowered}], lower(c)))) AS cells
               {", hash(*COLUMNS(* EXCLUDE (__ttita_position))) AS tiebreak" if draws else ""}
        FROM __ttita_numbered"""
    predict = _predict_entities if plan.panel else _predict_rows
    cells = [f"__ttita_cells[{i}]" for i in range(1, len(plan.targets) + 1)]
    replaced = ", ".join(
        f"coalesce(cast_to_type({cell}.value, {quote(t.name)}), {quote(t.name)}) AS {quote(t.name)}"
        for t, cell in zip(plan.targets, cells, strict=True)
    )
    details = [column for t, cell in zip(plan.targets, cells, strict=True) for column in _details(t, cell)]
    added = "".join(
        f", {column}"
        for column in (details if plan.options.details else []) + (["__ttita_draw AS draw"] if draws else [])
    )
    # The empty branch of the union gives the columns the source's own spelling, which REPLACE does not keep.
    return f"""
        WITH __ttita_numbered AS MATERIALIZED ({_numbered(plan)}),
        __ttita_read AS NOT MATERIALIZED ({read}),
        {predict(plan, copies)},
        __ttita_done AS (
            SELECT * EXCLUDE (__ttita_cells) REPLACE ({replaced}){added}
            FROM (FROM __ttita_numbered, {copies}) LEFT JOIN __ttita_fills USING (__ttita_position, __ttita_draw)
        )
        SELECT * EXCLUDE (__ttita_position, __ttita_draw)
        FROM ((FROM __ttita_source LIMIT 0) UNION ALL BY NAME (FROM __ttita_done))
        WHERE {plan.guard}
        ORDER BY {"__ttita_draw ASC, " if draws else ""}__ttita_position ASC"""


def _numbered(plan: Plan) -> str:
    """The source's rows with their positions, followed by the waves that `periods` adds."""
    numbered = "SELECT *, row_number() OVER () AS __ttita_position FROM __ttita_source"
    if not (plan.panel and plan.options.periods):
        return numbered
    entity, period = map(quote, plan.panel)
    periods = ", ".join(map(literal, plan.options.periods))
    return f"""
        WITH __ttita_given AS MATERIALIZED ({numbered})
        FROM __ttita_given
        UNION ALL BY NAME
        SELECT *, (SELECT count(*) FROM __ttita_given) + row_number() OVER (ORDER BY {entity} ASC NULLS LAST, {period} ASC) AS __ttita_position
        FROM (
            SELECT {entity}, cast_to_type(unnest([{periods}]), any_value({period})) AS {period} FROM __ttita_given GROUP BY {entity}
            EXCEPT SELECT {entity}, {period} FROM __ttita_given
        )"""


def _predict_rows(plan: Plan, copies: str) -> str:
    twin = "row_number() OVER (PARTITION BY cells ORDER BY tiebreak ASC)" if plan.options.draws else "1"
    # The first row always goes, so that a missing column is an error whether or not there are gaps today.
    # Sorting is what packs the rows: a filter alone would pass on the few of each chunk.
    return f"""
        __ttita_gaps AS MATERIALIZED (SELECT *, {twin} AS twin FROM __ttita_read WHERE has_gap OR position = 1),
        __ttita_fills AS (
            SELECT position AS __ttita_position, __ttita_draw, __ttita_fill_rows(
                {literal(plan.pack())}, current_query_id(), (SELECT count(*) FROM __ttita_gaps), cells, wanted, __ttita_draw, twin
            ) AS __ttita_cells
            FROM (FROM __ttita_gaps, {copies} ORDER BY __ttita_draw ASC, position ASC)
        )"""


def _predict_entities(plan: Plan, copies: str) -> str:
    assert plan.panel is not None
    return f"""
        __ttita_entities AS MATERIALIZED (
            SELECT list({{position: position, cells: cells, wanted: wanted}}) AS waves
            FROM __ttita_read GROUP BY cells[{literal(plan.panel[0])}]
        ),
        __ttita_fills AS (
            SELECT fill.position AS __ttita_position, fill.draw AS __ttita_draw, fill.cells AS __ttita_cells
            FROM (SELECT unnest(fills) AS fill FROM (
                SELECT __ttita_fill_entities(
                    {literal(plan.pack())}, current_query_id(), (SELECT count(*) FROM __ttita_entities), waves
                ) AS fills FROM __ttita_entities
            ))
        )"""


def _details(target: Target, cell: str) -> list[str]:
    columns = {"imputed": f"{cell}.value IS NOT NULL", "confidence": f"{cell}.confidence"}
    if target.has_interval:
        columns |= {end: f"cast_to_type({cell}.{end}, {quote(target.name)})" for end in ("low", "high")}
    return [f"{value} AS {quote(f'{target.name}_{suffix}')}" for suffix, value in columns.items()]
