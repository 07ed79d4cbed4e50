"""A reading is one way to take a column's texts as values of a type, and to spell a fill as the file would."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

Sql = Callable[[str], str]  # wraps one SQL expression in another


@dataclass(frozen=True)
class Reading:
    sql_type: str
    parse: Sql  # from the file's cell to a value
    spell: Sql  # from a value to a cell in the file's style
    pattern: str = ".*"  # what each text must look like
    convention: str = ""  # what a rival reading differs in: the decimal mark, or the date format
    lossless: bool = True  # if not, as with '12 kg', other formats get the text rather than the value

    @property
    def is_number(self) -> bool:
        return self.sql_type.startswith(("BIGINT", "DOUBLE", "DECIMAL"))


def as_varchar(value: str) -> str:
    return f"{value}::VARCHAR"


def cast_reading(sql_type: str, pattern: str = ".*", spell: Sql = as_varchar) -> Reading:
    return Reading(sql_type, lambda cell: f"try_cast({cell} AS {sql_type})", spell, pattern)


TEXT = Reading("VARCHAR", lambda cell: cell, as_varchar)


def fit(texts: pa.Array, pattern: str) -> pa.Array:
    """Which of the texts match the pattern as a whole."""
    return pc.match_substring_regex(texts, f"(?s)^(?:{pattern})$")


def holds(texts: pa.Array, pattern: str) -> bool:
    """Whether the pattern occurs in any of the texts."""
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())
