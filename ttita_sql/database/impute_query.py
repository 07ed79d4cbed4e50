"""Writes the query behind the table form of `ttita_impute`.

It knows the model's columns but not the source's, which it can only name as `__ttita_source`.
The source is read once, into one copy. Its rows with gaps go to Python, with the rest of their series. The copy then
streams out in order, and each row asks Python for its fills by position. A join and a sort would each be one more copy.
"""

from .batches import TYPED_PARTS
from .evidence_query import with_evidence
from .names import literal, quote
from .plan import Plan, Target, is_gap

OWN_COLUMNS = "__ttita_position, __ttita_wanted, __ttita_has_gap, __ttita_run_number"


def impute_query(plan: Plan) -> str:
    draws = plan.options.draws
    has_gap = " OR ".join(f"({target.is_gap(quote(target.name))} AND {target.is_wanted})" for target in plan.targets)
    replaced = ", ".join(
        f"coalesce({_part(target, i, 'value')}, {quote(target.name)}) AS {quote(target.name)}"
        for i, target in enumerate(plan.targets)
    )
    added = [column for i, target in enumerate(plan.targets) for column in _details(target, i) if plan.options.details]
    added += ["__ttita_draw AS draw"] if draws else []
    may_be_first = "true" if plan.options.periods else "__ttita_position = 1"  # added rows may overtake the source's
    # The empty branch of the union gives the columns the source's own spelling, which REPLACE does not keep.
    # It also tells DuckDB the source's size, for the caller's joins: a positional join is expected to give no rows.
    return f"""
        WITH __ttita_numbered AS MATERIALIZED (
            -- DuckDB runs this window on one thread, and so stores the rows in order.
            SELECT * REPLACE (first_value(__ttita_run_number) OVER () AS __ttita_run_number)
            FROM (
                SELECT *, {plan.wanted} AS __ttita_wanted, {has_gap} AS __ttita_has_gap,
                       CASE WHEN {may_be_first} THEN __ttita_number_run(__ttita_position) END AS __ttita_run_number
                FROM ({_numbered(plan)})
            )
        ),
        __ttita_sent AS {"MATERIALIZED" if plan.series else "NOT MATERIALIZED"} ({_rows_to_send(plan)}),
        __ttita_run AS MATERIALIZED ({_begin(plan)}),
        __ttita_finished AS MATERIALIZED ({_fill_rows(plan)}),
        __ttita_done AS (
            SELECT * EXCLUDE (__ttita_fills) REPLACE ({replaced}){"".join(", " + column for column in added)}
            FROM ({_with_fills(plan)}) AS __ttita_row
        )
        SELECT * EXCLUDE ({OWN_COLUMNS}, __ttita_draw)
        FROM ((FROM __ttita_numbered WHERE __ttita_position < 0) UNION ALL BY NAME (FROM __ttita_done))
        {"ORDER BY __ttita_draw ASC, __ttita_position ASC" if draws or plan.options.periods else ""}"""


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
    """Tells Python the run's number, how many rows there are and will come, and the gaps in columns that had none in training."""
    gaps = [is_gap(quote(name), plan.missing_values.get(name, [])) for name in plan.once_complete]
    counts = ", ".join(f"count(*) FILTER ({gap})" for gap in gaps)
    return f"""
        SELECT __ttita_begin(
            {literal(plan.pack())}, current_query_id(),
            (SELECT [max(__ttita_run_number), count(*), (SELECT count(*) FROM __ttita_sent)] FROM __ttita_numbered),
            {f"(SELECT [{counts}] FROM __ttita_numbered)" if gaps and not plan.options.periods else "[]::BIGINT[]"}
        ) AS number
        WHERE {plan.guard}"""


def _fill_rows(plan: Plan) -> str:
    """One row, which comes only when Python has filled every row that it is sent."""
    draws = plan.options.draws
    copies = f"range(1, {draws + 1}) AS __ttita_draws(__ttita_draw)" if draws else "(SELECT 1 AS __ttita_draw)"
    sent = with_evidence(plan, "FROM __ttita_sent", "__ttita_numbered")
    rows = f"SELECT * EXCLUDE (position), {_result_row(plan, 'position')} AS result_row FROM ({sent}), {copies}"
    if draws or plan.series:  # rows that are filled together then arrive together
        rows += " ORDER BY __ttita_draw ASC, bundle ASC"
    return f"""
        SELECT count(__ttita_fill_rows((SELECT number FROM __ttita_run), sent)) AS __ttita_fed
        FROM ({rows}) AS sent"""


def _with_fills(plan: Plan) -> str:
    """The numbered rows in their order, each once for every draw, with the struct of its fills.

    The positional join only holds the rows back until the fills are made. A cross join or a scalar subquery would do
    that too, but loses the order whenever DuckDB takes the source for the smaller side.
    """
    draws = plan.options.draws
    return f"""
        SELECT *, __ttita_fills(__ttita_run_number, {_result_row(plan, "__ttita_position")}) AS __ttita_fills
        FROM (
            SELECT __ttita_numbered.*, {f"unnest(range(1, {draws + 1}))" if draws else "1"} AS __ttita_draw
            FROM __ttita_numbered POSITIONAL JOIN __ttita_finished
            -- The join gives an empty source one row. Reading the count keeps DuckDB from skipping the work behind it.
            WHERE __ttita_position + coalesce(__ttita_fed, 0) IS NOT NULL
        )"""


def _result_row(plan: Plan, position: str) -> str:
    """One number for a position and a draw, which counts up as the rows stream out."""
    return f"{position} * {plan.options.draws or 1} + __ttita_draw"


def _part(target: Target, index: int, part: str) -> str:
    cell = f"__ttita_fills['{part}'][{index + 1}]"
    return f"cast_to_type({cell}, __ttita_row.{quote(target.name)})" if part in TYPED_PARTS else cell


def _details(target: Target, index: int) -> list[str]:
    columns = {"imputed": f"{_part(target, index, 'value')} IS NOT NULL"}
    columns |= {part: _part(target, index, part) for part in target.details}
    return [f"{value} AS {quote(f'{target.name}_{suffix}')}" for suffix, value in columns.items()]
