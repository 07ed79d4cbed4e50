"""The rows in which rules are sought."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..steps import Progress, Steps
from ..table.hashing import mix, rank_among_equals
from ..table.table import Table
from ..table.values import is_number, is_time
from .fingerprints import UNKNOWN, fingerprints
from .lookups import distinct

MOST_ROWS = 50_000
MOST_CELLS = 3_000_000
LEAST_CHANCE_OF_A_TWIN = 0.01


@dataclass(frozen=True)
class Sample:
    """Some rows, in a random order that depends on their values alone."""

    table: Table
    kinds: Mapping[str, str]
    targets: list[str]
    row_prints: np.ndarray

    @classmethod
    def of(cls, table: Table, kinds: Mapping[str, str], targets: list[str]) -> Steps["Sample"]:
        row_prints = np.zeros(len(table), np.uint64)
        for done, name in enumerate(kinds):
            yield Progress("", done / len(kinds))
            row_prints = mix(row_prints ^ fingerprints(table[name]))
        order = np.argsort(row_prints)
        lots = mix(row_prints[order], rank_among_equals(row_prints[order]))
        rows = order[np.argsort(lots)[: min(MOST_ROWS, MOST_CELLS // len(kinds))]]
        return cls(Table({name: table[name] for name in kinds}).take(rows), kinds, targets, row_prints[rows])

    @cached_property
    def is_copy(self) -> np.ndarray:
        """The rows that repeat an earlier one, unless the columns have so few values that rows are alike by chance."""
        alike = [np.sum((counts / counts.sum()) ** 2) for counts in self.counts.values() if len(counts)]
        copies = np.zeros(len(self), bool)
        if len(self) * np.prod(alike) < LEAST_CHANCE_OF_A_TWIN:
            copies[:] = True
            copies[np.unique(self.row_prints, return_index=True)[1]] = False
        return copies

    def without_copies(self) -> "Sample":
        """A row that was entered many times would make any coincidence in it look like a rule."""
        rows = np.flatnonzero(~self.is_copy)
        return (
            self
            if len(rows) == len(self)
            else Sample(self.table.take(rows), self.kinds, self.targets, self.row_prints[rows])
        )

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
