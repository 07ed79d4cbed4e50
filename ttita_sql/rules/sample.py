"""The rows in which rules are sought."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..table.hashing import mix
from ..table.table import Table
from ..table.values import is_number, is_time
from .fingerprints import UNKNOWN, fingerprints
from .lookups import distinct

MOST_ROWS = 50_000
MOST_CELLS = 3_000_000


@dataclass(frozen=True)
class Sample:
    """Distinct rows, in a random order that depends on their values alone. A repeated row would prove any rule."""

    table: Table
    kinds: Mapping[str, str]
    targets: list[str]

    @classmethod
    def of(cls, table: Table, kinds: Mapping[str, str], targets: list[str]) -> "Sample":
        row_prints = np.zeros(len(table), np.uint64)
        for name in kinds:
            row_prints = mix(row_prints ^ fingerprints(table[name]))
        rows = distinct(row_prints)[1][: min(MOST_ROWS, MOST_CELLS // len(kinds))]
        return cls(Table({name: table[name] for name in kinds}).take(rows), kinds, targets)

    def __len__(self) -> int:
        return len(self.table)

    def head(self, rows: int) -> Table:
        return Table({name: array.slice(0, rows) for name, array in self.table.columns.items()})

    @cached_property
    def prints(self) -> dict[str, np.ndarray]:
        return {name: fingerprints(array) for name, array in self.table.columns.items()}

    @cached_property
    def counts(self) -> dict[str, np.ndarray]:
        """How often each of a column's values occurs."""
        return {name: distinct(prints[prints != UNKNOWN])[2] for name, prints in self.prints.items()}

    @cached_property
    def varying(self) -> list[str]:
        return [name for name in self.kinds if len(self.counts[name]) > 1]

    @cached_property
    def times(self) -> set[str]:
        return {name for name in self.kinds if is_time(self.table[name].type)}

    @cached_property
    def numeric(self) -> list[str]:
        """The varying columns that arithmetic can read, codes and identifiers included."""
        return [name for name in self.varying if holds_numbers(self.table, self.kinds, name)]


def holds_numbers(table: Table, kinds: Mapping[str, str], name: str) -> bool:
    return kinds[name] == "number" or is_number(table[name].type) or is_time(table[name].type)
