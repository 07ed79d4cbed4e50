"""The SQL of a materialized view and of its refresh.

The view's own text is a stored format: it uses nothing of this package, and names no database,
so that any client reads it from a file that has been renamed or attached.
"""

from ..errors import require_input
from .names import literal, quote
from .plan import Plan


def cell_text(column: str, sql_type: str) -> str:
    """A cell as text that is the same in every time zone, with its length so that neighbours cannot run together."""
    if sql_type == "TIMESTAMP WITH TIME ZONE":
        shown = f"coalesce(epoch_us({column})::VARCHAR, {column}::VARCHAR)"  # the infinities have no epoch
    elif sql_type.endswith("[]"):
        shown = (
            f"(len({column}) || ',' || list_count({column}) || ',' || coalesce(array_to_string({column}, chr(31)), ''))"
        )
    else:
        shown = f"{column}::VARCHAR"
    return f"coalesce(strlen({shown}) || ':' || {shown}, '-')"


class ViewQueries:
    def __init__(self, plan: Plan, source: str, fills: str, sql_types: dict[str, str]) -> None:
        self.plan, self.source, self.fills, self.sql_types = plan, source, fills, sql_types
        self.names = {name: require_input(name, sql_types) for name in plan.columns}
        self.gap_tests = [target.is_gap(quote(target.name)) for target in plan.targets]

    def keyed(self) -> str:
        """The source, with a 128-bit digest of all that a fill depends on in each row that has a gap."""
        cells = [cell_text(quote(name), self.sql_types[name]) for name in self.names.values()]
        cells += [f"{target.is_wanted}::VARCHAR" for target in self.plan.targets if target.condition]
        row = f"concat_ws('|', {', '.join(cells)})"
        if self.plan.panel:
            row += f" || '|' || (sum(md5_number_lower({row})) OVER (PARTITION BY {quote(self.plan.panel[0])}))::VARCHAR"
        return f"SELECT *, CASE WHEN {' OR '.join(self.gap_tests)} THEN md5({row})::UUID END AS __ttita_key FROM {self.source}"

    def view(self) -> str:
        replaced, details = [], []
        for i, target in enumerate(self.plan.targets):
            name = self.names[target.name]
            replaced.append(f"coalesce(__ttita_fills.value_{i}, __ttita_rows.{quote(name)}) AS {quote(name)}")
            if self.plan.options.details:
                details.append(f"__ttita_fills.value_{i} IS NOT NULL AS {quote(f'{name}_imputed')}")
                details += [
                    f"__ttita_fills.{part}_{i} AS {quote(f'{name}_{part}')}" for part in list(self.parts(i))[1:]
                ]
        return f"""
            SELECT __ttita_rows.* EXCLUDE (__ttita_key) REPLACE ({", ".join(replaced)}){"".join(", " + each for each in details)}
            FROM ({self.keyed()}) AS __ttita_rows LEFT JOIN {self.fills} AS __ttita_fills ON __ttita_key = __ttita_fills.key"""

    def parts(self, index: int) -> dict[str, str]:
        """The columns that the table of fills has for one target, with their types."""
        target = self.plan.targets[index]
        sql_type = self.sql_types[self.names[target.name]]
        details = {"confidence": "DOUBLE"} | ({"low": sql_type, "high": sql_type} if target.has_interval else {})
        return {"value": sql_type} | (details if self.plan.options.details else {})

    def gaps(self) -> str:
        """The rows with gaps as of now. A panel's other rows come too, as their entities' context."""
        cells = ", ".join(f"{quote(name)} := {quote(name)}" for name in self.names.values())
        wanted = ", ".join(target.is_wanted for target in self.plan.targets)
        return f"""
            SELECT __ttita_key AS key, struct_pack({cells}) AS cells, [{wanted}] AS wanted, [{", ".join(self.gap_tests)}] AS gaps
            FROM ({self.keyed()}) {"" if self.plan.panel else "WHERE __ttita_key IS NOT NULL"}"""

    def unfilled(self, has_fills: bool) -> str:
        """Numbered groups of rows that have no fill yet: a distinct row each, or a whole entity."""
        row = "{key: g.key::VARCHAR, cells: cells, wanted: wanted}"
        stored = f"(SELECT key FROM {self.fills})" if has_fills else "(SELECT NULL::UUID AS key LIMIT 0)"
        group, rows = (
            (f"cells[{literal(self.plan.panel[0])}]", f"list({row})")
            if self.plan.panel
            else ("g.key", f"[any_value({row})]")
        )
        return f"""
            SELECT row_number() OVER () AS number, {rows} AS rows
            FROM __ttita_gaps AS g LEFT JOIN {stored} AS stored ON g.key = stored.key
            {"" if self.plan.panel else "WHERE stored.key IS NULL"}
            GROUP BY {group} HAVING bool_or(g.key IS NOT NULL AND stored.key IS NULL)"""

    def refresh(self) -> str:
        columns = ", ".join(
            f"CAST(cells[{i + 1}].{part} AS {sql_type}) AS {part}_{i}"
            for i in range(len(self.plan.targets))
            for part, sql_type in self.parts(i).items()
        )
        new = f"SELECT key::UUID AS key, {columns} FROM __ttita_predicted"
        return f"""
            CREATE TABLE IF NOT EXISTS {self.fills} AS {new} LIMIT 0;
            DELETE FROM {self.fills} WHERE key NOT IN (SELECT key FROM __ttita_gaps WHERE key IS NOT NULL);
            INSERT INTO {self.fills} FROM ({new}) ANTI JOIN {self.fills} USING (key)"""

    def counts(self, index: int) -> str:
        """Cells filled now, reused and left missing."""
        has_fill = f"value_{index} IS NOT NULL"
        return f"""
            SELECT count(*) FILTER ({has_fill} AND is_new), count(*) FILTER ({has_fill} AND NOT is_new), count(*) FILTER (NOT {has_fill})
            FROM (SELECT key, key IN (SELECT key::UUID FROM __ttita_predicted) AS is_new FROM __ttita_gaps WHERE gaps[{index + 1}])
            LEFT JOIN {self.fills} USING (key)"""
