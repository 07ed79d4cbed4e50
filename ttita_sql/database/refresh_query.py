"""The SQL that refreshes a materialized view's table of fills.

A fill is stored under its row's `key`, which the view computes on every read. Its `basis` is a digest of what else
it depends on. Only a refresh compares that, so between refreshes an unchanged row keeps its fill.
"""

from ..rules.lookups import FEWEST_ROWS_WITH_DISSENT
from .evidence_query import with_evidence
from .names import literal, quote
from .plan import is_gap
from .view_query import ViewLayout, cell_text


class Refresh:
    def __init__(self, layout: ViewLayout, source: str, fills: str) -> None:
        self.layout, self.plan, self.source, self.fills = layout, layout.plan, source, fills

    def gaps(self) -> str:
        """The rows with gaps as of now. The other rows of a series come too, as their context."""
        layout, plan = self.layout, self.plan
        cells = ", ".join(f"{quote(name)} := {quote(name)}" for name in layout.names.values())
        has_gap = " OR ".join(layout.gap_tests)  # a test of the key would compute its digest a second time
        rows = f"""
            SELECT __ttita_key AS key, struct_pack({cells}) AS cells,
                   {plan.wanted} AS wanted,
                   [{", ".join(layout.gap_tests)}] AS gaps,
                   {layout.series_digest() if plan.series and not layout.is_panel else "NULL"} AS series
            FROM ({layout.keyed(self.source)}) {"" if plan.series else f"WHERE {has_gap}"}"""
        return f"SELECT * EXCLUDE (series), {self._basis()} AS basis FROM ({with_evidence(plan, rows, self.source)})"

    def _basis(self) -> str:
        parts = ["wanted::VARCHAR"] if self.plan.has_conditions else []
        parts += ["series"] if self.plan.series and not self.layout.is_panel else []
        for number, (column, *_) in enumerate(self.plan.lookups):
            # Only what a fill can tell apart, so that one more row that agrees redoes nothing.
            found, sql_type = f"evidence.lookup_{number}", self.layout.sql_types[self.layout.names[column]]
            parts += [
                cell_text(f"{found}.value", sql_type),
                f"coalesce(({found}.count::DOUBLE / {found}.total)::VARCHAR, '-')",
                f"coalesce({found}.count < {found}.total AND {found}.total < {FEWEST_ROWS_WITH_DISSENT}, false)::VARCHAR",
            ]
        return f"md5(concat_ws('|', {', '.join(parts)}))::UUID" if parts else "NULL::UUID"

    def unfilled(self, has_fills: bool) -> str:
        """The distinct rows that need a fill, or their whole series. Rows that belong together share a `number`.

        Outside a series only their places are listed, since a batch of them lies close together in `__ttita_gaps`.
        """
        stored = "(SELECT NULL::UUID AS key, NULL::UUID AS basis LIMIT 0)"
        if has_fills:  # a table of format 1 has no basis
            stored = f"({stored} UNION ALL BY NAME FROM {self.fills})"
        rows = f"""
            SELECT g.rowid AS place, g.* EXCLUDE (gaps), g.key IS NOT NULL AND stored.key IS NULL AS is_new
            FROM __ttita_gaps AS g LEFT JOIN {stored} AS stored ON g.key = stored.key AND g.basis IS NOT DISTINCT FROM stored.basis"""
        if self.plan.series is None:
            places = f"SELECT min(place) AS place FROM ({rows}) WHERE is_new GROUP BY key ORDER BY place ASC"
            return f"SELECT place, row_number() OVER () AS number FROM ({places})"
        entity = f"cells[{literal(self.plan.series.entity)}]" if self.plan.series.entity else "NULL::INTEGER"
        return f"""
            SELECT *, rank() OVER (ORDER BY {entity}) AS number
            FROM (FROM ({rows}) QUALIFY bool_or(is_new) OVER (PARTITION BY {entity}))"""

    def batch(self, first: int, last: int) -> str:
        """The unfilled rows with these numbers. Digests travel as bytes, which are far quicker to convert than text."""
        rows = f"FROM __ttita_new WHERE number BETWEEN {first} AND {last}"
        if self.plan.series is None:
            rows = f"SELECT *, true AS is_new FROM __ttita_gaps WHERE rowid IN (SELECT place {rows})"
        return f"SELECT key::BLOB AS key, basis::BLOB AS basis, cells, wanted, evidence, is_new FROM ({rows})"

    def typed(self, predicted: str) -> str:
        """A batch of fills as the table of fills holds them."""
        columns = ", ".join(
            f"CAST(fill_{i}.{part} AS {sql_type}) AS {part}_{i}"
            for i in range(len(self.plan.targets))
            for part, sql_type in self.layout.parts(i).items()
        )
        distinct = "DISTINCT ON (key)" if self.plan.series else ""  # a series comes whole, with its repeated rows
        return f"SELECT {distinct} key::UUID AS key, basis::UUID AS basis, {columns} FROM {predicted}"

    def store(self) -> str:
        added = ["basis UUID"]  # the columns that a table of format 1 lacks
        for i, target in enumerate(self.plan.targets if self.plan.options.details else []):
            added.append(f"method_{i} VARCHAR DEFAULT '{'constant' if target.is_constant else 'model'}'")
        return f"""
            CREATE TABLE IF NOT EXISTS {self.fills} AS FROM __ttita_predicted LIMIT 0;
            {"".join(f"ALTER TABLE {self.fills} ADD COLUMN IF NOT EXISTS {column};" for column in added)}
            DELETE FROM {self.fills} AS stored WHERE NOT EXISTS (
                FROM __ttita_gaps AS g WHERE g.key = stored.key AND g.basis IS NOT DISTINCT FROM stored.basis
            );
            INSERT INTO {self.fills} BY NAME FROM __ttita_predicted ANTI JOIN {self.fills} USING (key);
            DROP TABLE __ttita_predicted"""

    def counts(self, fills: str) -> str:
        """For each target, the number of its gaps that this table fills, and of all its gaps."""
        counts = [
            f"[count(*) FILTER (gaps[{i + 1}] AND value_{i} IS NOT NULL), count(*) FILTER (gaps[{i + 1}])]"
            for i in range(len(self.plan.targets))
        ]
        return f"SELECT {', '.join(counts)} FROM __ttita_gaps LEFT JOIN {fills} USING (key)"

    def new_gaps(self) -> str:
        """The gaps in each column that had none in training."""
        tests = [is_gap(quote(name), self.plan.missing_values.get(name, [])) for name in self.plan.once_complete]
        return f"SELECT [{', '.join(f'count(*) FILTER ({test})' for test in tests)}] FROM {self.source}"
