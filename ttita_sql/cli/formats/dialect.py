"""How a CSV file separates and quotes its fields. Only the delimiter is guessed, and the rest is style for the output."""

import _csv
import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import groupby

from ...errors import TtitaError
from ..flags import Flags
from .layout import Layout, used_cells

# On a tie the comma loses, since it also stands inside numbers and sentences.
DELIMITERS = ["\t", ";", "|", ","]
LONGEST_CELL = 2**31 - 1


@dataclass(frozen=True)
class Dialect:
    delimiter: str = ","
    quote: str = '"'  # none if empty
    escape: str | None = None  # by default, a quote is doubled
    spaced: bool = False  # a space follows each delimiter
    line_end: str = "\n"
    always_quoted: frozenset[str] = field(default_factory=frozenset)  # columns
    quotes_gaps: bool = False  # those columns quote their missing cells too

    @property
    def separator(self) -> str:
        return f"{self.delimiter} " if self.spaced and self.delimiter != " " else self.delimiter

    def reader(self, lines: Iterable[str], strict: bool = True) -> "_csv.Reader":
        csv.field_size_limit(LONGEST_CELL)
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape,
            skipinitialspace=self.spaced,
            strict=strict,
        )


def find_dialect(lines: list[str], flags: Flags) -> Dialect:
    """`lines` are the file's first."""
    delimiter = "\t" if flags["delimiter"] == "\\t" else flags["delimiter"]
    quote, escape = '"' if flags["quote"] is None else flags["quote"], flags["escape"] or None
    for flag, character in ("--delimiter", delimiter), ("--quote", quote), ("--escape", escape):
        if character and (len(character) > 1 or character in "\r\n" or [delimiter, quote, escape].count(character) > 1):
            raise TtitaError(f"{flag} takes one character that has no other role, not {character!r}.")
    ending = re.search("\r\n|\n|\r", "".join(lines[:1]))
    dialect = Dialect(",", quote, escape, line_end=ending[0] if ending else "\n")
    body = lines[flags["skip"] or 0 :]
    rivals = [replace(dialect, delimiter=each) for each in ([delimiter] if delimiter else DELIMITERS)]
    rivals += [replace(each, spaced=True) for each in rivals if _is_spaced(body, each.delimiter)]
    return max(rivals, key=lambda rival: (_longest_even_run(body, rival), rival.spaced))


def _is_spaced(lines: list[str], delimiter: str) -> bool:
    text = "".join(lines)
    followed = text.count(f"{delimiter} ")
    return delimiter == " " or (followed > 0 and not re.search(f"{re.escape(delimiter)}[^ \r\n]", text))


def _longest_even_run(lines: list[str], dialect: Dialect) -> int:
    """The most rows on end that split into the same number of fields."""
    widths = (len(row) for row in dialect.reader(lines, strict=False) if used_cells(row))
    return max((len(list(run)) for width, run in groupby(widths) if width > 1), default=0)


def with_quoting_of(dialect: Dialect, records: str, layout: Layout) -> Dialect:
    """Notes which columns the text of the first records quotes even where it need not."""
    if not dialect.quote or dialect.quote not in records:
        return dialect
    quote, delimiter = re.escape(dialect.quote), re.escape(dialect.delimiter)
    # Each quoted cell shrinks to one quote, so that what is left splits plainly.
    shrunk = re.sub(
        f"(?<![^{delimiter}\r\n ]){quote}(?:[^{quote}]|{quote}{quote})*{quote}", lambda _: dialect.quote, records
    )
    rows = [
        row for line in re.split("[\r\n]", shrunk) if len(row := line.split(dialect.delimiter)) >= len(layout.names)
    ]
    quoted, has_bare_gap = set(), False
    for name, cells in zip(layout.names, zip(*rows, strict=False), strict=False):
        bare = {cell.strip() for cell in cells} - {dialect.quote}
        if bare <= {"", "NA", "NULL"} and any(dialect.quote in cell for cell in cells):
            quoted.add(name)
            has_bare_gap |= bool(bare)
    return replace(dialect, always_quoted=frozenset(quoted), quotes_gaps=not has_bare_gap)
