"""The SQL that refreshes a materialized view's table of fills.

A fill is stored under its row's `key`, which the view computes on every read. Its `basis` is a digest of what else
it depends on. Only a refresh compares that, so between refreshes an unchanged row keeps its fill.
"""

from .names import literal, quote
from .view_query import ViewLayout


class Refresh:
    def __init__(self, layout: ViewLayout, source: str, fills: str) -> None:
        self.layout, self.plan, self.source, self.fills = layout, layout.plan, source, fills

    def gaps(self) -> str:
        """The rows with gaps as of now. A panel's other rows come too, as their entities' context."""
        cells = ", ".join(f"{quote(name)} := {quote(name)}" for name in self.layout.names.values())
        wanted = ", ".join(target.is_wanted for target in self.plan.targets)
        has_condition = any(target.condition for target in self.plan.targets)
        return f"""
            SELECT *, {"md5(wanted::VARCHAR)" if has_condition else "NULL"}::UUID AS basis FROM (
                SELECT __ttita_key AS key, struct_pack({cells}) AS cells, [{wanted}] AS wanted,
                       [{", ".join(self.layout.gap_tests)}] AS gaps
                FROM ({self.layout.keyed(self.source)}) {"" if self.plan.panel else "WHERE __ttita_key IS NOT NULL"}
            )"""

    def unfilled(self, has_fills: bool) -> str:
        """Numbered groups of rows that need a fill: a distinct row each, or a whole entity."""
        row = "{key: g.key::VARCHAR, basis: g.basis::VARCHAR, cells: g.cells, wanted: g.wanted}"
        stored = "(SELECT NULL::UUID AS key, NULL::UUID AS basis LIMIT 0)"
        if has_fills:  # a table of format 1 has no basis
            stored = f"({stored} UNION ALL BY NAME FROM {self.fills})"
        group, rows = (
            (f"g.cells[{literal(self.plan.panel[0])}]", f"list({row})")
            if self.plan.panel
            else ("g.key", f"[any_value({row})]")
        )
        return f"""
            SELECT row_number() OVER () AS number, {rows} AS rows
            FROM __ttita_gaps AS g LEFT JOIN {stored} AS stored ON g.key = stored.key AND g.basis IS NOT DISTINCT FROM stored.basis
            {"" if self.plan.panel else "WHERE stored.key IS NULL"}
            GROUP BY {group} HAVING bool_or(g.key IS NOT NULL AND stored.key IS NULL)"""

    def store(self) -> str:
        columns = ", ".join(
            f"CAST(cells[{i + 1}].{part} AS {sql_type}) AS {part}_{i}"
            for i in range(len(self.plan.targets))
            for part, sql_type in self.layout.parts(i).items()
        )
        new = f"SELECT DISTINCT ON (key) key::UUID AS key, basis::UUID AS basis, {columns} FROM __ttita_predicted"
        return f"""
            CREATE TABLE IF NOT EXISTS {self.fills} AS {new} LIMIT 0;
            ALTER TABLE {self.fills} ADD COLUMN IF NOT EXISTS basis UUID;
            DELETE FROM {self.fills} AS stored WHERE NOT EXISTS (
                FROM __ttita_gaps AS g WHERE g.key = stored.key AND g.basis IS NOT DISTINCT FROM stored.basis
            );
            INSERT INTO {self.fills} BY NAME FROM ({new}) ANTI JOIN {self.fills} USING (key)"""

    def counts(self, index: int) -> str:
        """Cells filled now, reused and left missing."""
        has_fill = f"value_{index} IS NOT NULL"
        return f"""
            SELECT count(*) FILTER ({has_fill} AND is_new), count(*) FILTER ({has_fill} AND NOT is_new), count(*) FILTER (NOT {has_fill})
            FROM (SELECT key, key IN (SELECT key::UUID FROM __ttita_predicted) AS is_new FROM __ttita_gaps WHERE gaps[{index + 1}])
            LEFT JOIN {self.fills} USING (key)"""
