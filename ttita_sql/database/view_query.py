"""The SQL of a materialized view.

It is a stored format: it uses nothing of this package, depends on no setting and names no database,
so that any client reads it from a file that has been renamed or attached.
"""

import re

from ..errors import require_input
from .names import quote
from .plan import Plan


def cell_text(column: str, sql_type: str) -> str:
    """A cell as text that is the same in every time zone, with its length so that neighbours cannot run together."""
    if sql_type == "TIMESTAMP WITH TIME ZONE":
        shown = f"coalesce(epoch_us({column})::VARCHAR, {column}::VARCHAR)"  # the infinities have no epoch
    elif sql_type == "TIMESTAMPTZ_NS":
        shown = f"coalesce(epoch_ns({column})::VARCHAR, {column}::VARCHAR)"
    elif re.search("TIMESTAMP WITH TIME ZONE|TIMESTAMPTZ", sql_type):  # nested, and so only in a fill_where
        shown = f"hex(create_sort_key({column}, 'ASC NULLS LAST'))"
    elif sql_type.endswith("[]"):
        shown = (
            f"(len({column}) || ',' || list_count({column}) || ',' || coalesce(array_to_string({column}, chr(31)), ''))"
        )
    else:
        shown = f"{column}::VARCHAR"
    return f"coalesce(strlen({shown}) || ':' || {shown}, '-')"


class ViewLayout:
    def __init__(self, plan: Plan, sql_types: dict[str, str]) -> None:
        self.plan, self.sql_types = plan, sql_types
        self.names = {name: require_input(name, sql_types) for name in plan.columns}
        self.gap_tests = [target.is_gap(quote(target.name)) for target in plan.targets]

    def condition_columns(self) -> list[str]:
        """The columns that fill_where may read. They stand in for its result, which may follow a reader's settings."""
        text = " ".join(target.condition or "" for target in self.plan.targets).replace('""', '"')
        if re.search(r"(?i)\bcolumns\s*\(|#[0-9]", text):  # columns by pattern or by position
            return list(self.sql_types)
        return [name for name in self.sql_types if re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", text)]

    def row_text(self) -> str:
        columns = dict.fromkeys([*self.names.values(), *self.condition_columns()])
        return f"concat_ws('|', {', '.join(cell_text(quote(name), self.sql_types[name]) for name in columns)})"

    @property
    def series_partition(self) -> str:
        return f"PARTITION BY {quote(self.plan.series.entity)}" if self.plan.series and self.plan.series.entity else ""

    def series_digest(self) -> str:
        return f"(sum(md5_number_lower({self.row_text()})) OVER ({self.series_partition}))::VARCHAR"

    @property
    def is_panel(self) -> bool:
        """In a declared panel a change to an entity hides all its fills. In other series they stay until a refresh."""
        return bool(self.plan.series and self.plan.series.declared and self.plan.series.entity)

    def keyed(self, source: str) -> str:
        """The source, with a 128-bit digest of the cells that a fill depends on in each row that has a gap."""
        row = self.row_text()
        if self.is_panel:
            row += f" || '|' || {self.series_digest()}"
        return (
            f"SELECT *, CASE WHEN {' OR '.join(self.gap_tests)} THEN md5({row})::UUID END AS __ttita_key FROM {source}"
        )

    def view(self, source: str, fills: str) -> str:
        replaced, details = [], []
        for i, target in enumerate(self.plan.targets):
            name = self.names[target.name]
            replaced.append(f"coalesce(__ttita_fills.value_{i}, __ttita_rows.{quote(name)}) AS {quote(name)}")
            if self.plan.options.details:
                is_filled = f"__ttita_fills.value_{i} IS NOT NULL"
                details.append(f"{is_filled} AS {quote(f'{name}_imputed')}")
                details += [
                    f"CASE WHEN {is_filled} THEN __ttita_fills.{part}_{i} END AS {quote(f'{name}_{part}')}"
                    for part in target.details
                ]
        return f"""
            SELECT __ttita_rows.* EXCLUDE (__ttita_key) REPLACE ({", ".join(replaced)}){"".join(", " + each for each in details)}
            FROM ({self.keyed(source)}) AS __ttita_rows LEFT JOIN {fills} AS __ttita_fills ON __ttita_key = __ttita_fills.key"""

    def parts(self, index: int) -> dict[str, str]:
        """The columns that the table of fills has for one target, with their types."""
        target = self.plan.targets[index]
        sql_type = self.sql_types[self.names[target.name]]
        types = {"value": sql_type, "confidence": "DOUBLE", "low": sql_type, "high": sql_type, "method": "VARCHAR"}
        return {part: types[part] for part in ["value", *(target.details if self.plan.options.details else [])]}
