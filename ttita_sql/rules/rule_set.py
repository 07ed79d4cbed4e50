"""All the rules of one model."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from ..steps import Progress, Steps, finish
from ..stored import Stored
from ..table.table import Table
from . import deriving, limits, nudging
from .constraints import Clause, Comparison, Constraint
from .deriving import Derivation, Derived
from .lookups import AllEvidence, Lookup
from .precision import Precision
from .readings import Readings, part_of_table

MOST_LOOKUP_BYTES = 64 * 2**20  # of all a model's lookups together


class Rules(Stored):
    """Wherever a method takes `rows`, they are the places or a mask of some rows of the table."""

    targets: list[str] = msgspec.field(default_factory=list)
    lookups: list[Lookup] = msgspec.field(default_factory=list)
    constraints: list[Constraint] = msgspec.field(default_factory=list)  # the declared first: the earlier rule wins
    precisions: dict[str, Precision] = msgspec.field(default_factory=dict)  # of what the constraints read
    groups: list[list[str]] = msgspec.field(default_factory=list)

    def listing(self) -> list[dict[str, Any]]:
        def entry(rule: Lookup | Constraint, kind: str, declared: bool) -> dict[str, Any]:
            holds = rule.kept / rule.support if rule.support else None
            facts = {"support": rule.support, "holds": holds, "declared": declared}
            return {"target": rule.target, "kind": kind, "rule": rule.text, **facts}

        constraints = [entry(rule, rule.kind, rule.declared) for rule in self.constraints]
        return [*(entry(lookup, "lookup", declared=False) for lookup in self.lookups), *constraints]

    @cached_property
    def columns(self) -> list[str]:
        """The columns that the rules read."""
        return _distinct([*(lookup.name for lookup in self.lookups), *(rule.columns for rule in self.constraints)])

    def source_lookups(self) -> list[tuple[str, ...]]:
        """Each lookup that can use the source's own rows, as its target and then the columns that it is by."""
        return [lookup.name for lookup in self.lookups if lookup.target in self.targets]

    def derives(self, target: str) -> bool:
        return any(way.target == target for way in self._derivations)

    def allows_slips(self, name: str) -> bool:
        """Whether every rule that reads the column was found with exceptions. Any other holds for a slip too."""
        own = [rule for rule in self.constraints if name in rule.columns]
        is_looked_up = any(name in lookup.name for lookup in self.lookups)
        return not is_looked_up and all(rule.kept < rule.support and not rule.declared for rule in own)

    def calculates(self, name: str) -> bool:
        """Whether the column is in a formula."""
        return any(rule.kind == "formula" and name in rule.columns for rule in self.constraints)

    def tied(self) -> list[list[str]]:
        """Groups of targets that rules tie together, each in the order in which to estimate them."""
        return self.groups

    def relearned(self, table: Table) -> "Rules":
        """The same rules, with the lookups of this table. With some cells hidden, it can be scored on them."""
        return finish(self.learning(table))

    def learning(self, table: Table) -> Steps["Rules"]:
        """`relearned`, as work that can be stopped."""
        lookups: list[Lookup] = []
        bytes_left = MOST_LOOKUP_BYTES
        for lookup in self.lookups:
            yield Progress("", len(lookups) / len(self.lookups))
            # Each lookup may take up to four times its even share of what is left, since most need far less.
            share = min(1.0, 4 / (len(self.lookups) - len(lookups) + 3))
            lookups.append(lookup.learned_from(table, int(share * bytes_left)))
            bytes_left -= lookups[-1].stored_bytes
        return msgspec.structs.replace(self, lookups=lookups)

    def derive(
        self, table: Table, wanted: Mapping[str, np.ndarray], evidence: AllEvidence | None = None
    ) -> dict[str, Derived]:
        """The fills of the cells that each column's mask marks, which are NULL in the table.

        A key must not be wanted once the table holds estimates, since it could then follow from a guess.
        """
        return deriving.derive(self._derivations, table, wanted, evidence or {}) if wanted else {}

    def bounds(self, table: Table, target: str, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value of each of these cells, on the scale of `as_numbers`."""
        clauses = self._clauses_near(target) if target in self.precisions else []
        return limits.number_range(target, clauses, self._readings(table, target, rows, [c.columns for c in clauses]))

    def nearest_solvable(
        self,
        table: Table,
        target: str,
        rows: np.ndarray,
        numbers: np.ndarray,
        on_grid: nudging.OnGrid,
    ) -> np.ndarray:
        """These estimates, each moved as little as it takes for its formulas to have a solution for the last gap.

        `on_grid` rounds numbers to values that their cells may have, given each one's place among the rows.
        """
        for clause in self._clauses:
            equation = clause.conditions[0]
            if (
                len(clause.conditions) == 1
                and isinstance(equation, Comparison)
                and equation.strict
                and target in clause.columns
            ):
                readings = self._readings(table, target, rows, [clause.columns])
                numbers = nudging.nearest_solvable(equation, target, readings, numbers, on_grid)
        return numbers

    def allowed(self, table: Table, target: str, rows: np.ndarray, labels: pa.Array) -> np.ndarray | None:
        """A mask [rows, labels] with some label in every row, or None if no rule excludes any."""
        clauses = [clause for clause in self._clauses if target in clause.columns]
        lookups = [lookup for lookup in self.lookups if target in lookup.by]
        if not clauses and not lookups:
            return None
        names = [*(clause.columns for clause in clauses), *(lookup.name for lookup in lookups)]
        allowed = limits.allowed_labels(target, labels, clauses, lookups, self._readings(table, target, rows, names))
        return None if allowed.all() else allowed

    def has_unseen_key(self, table: Table, target: str, rows: np.ndarray) -> np.ndarray:
        """Whether a lookup would have filled each of these cells, had its key been seen before."""
        lookups = [lookup for lookup in self.lookups if lookup.target == target]
        return limits.has_unseen_key(lookups, self._readings(table, target, rows, [each.by for each in lookups]).table)

    @cached_property
    def _derivations(self) -> list[Derivation]:
        lookups = [lookup for lookup in self.lookups if lookup.target in self.targets]
        return deriving.derivations(lookups, self.constraints, self.precisions)

    @cached_property
    def _clauses(self) -> list[Clause]:
        return [clause for rule in self.constraints for clause in rule.clauses]

    def _clauses_near(self, target: str) -> list[Clause]:
        """The clauses that name the target, or another column of one of its formulas."""
        formulas = [rule.columns for rule in self.constraints if rule.kind == "formula" and target in rule.columns]
        near = {target}.union(*formulas)
        return [clause for clause in self._clauses if not near.isdisjoint(clause.columns)]

    def _readings(self, table: Table, target: str, rows: np.ndarray, names: Iterable[Iterable[str]]) -> Readings:
        """These rows, with the target unknown even where it is only held out."""
        part = part_of_table(table, _distinct([[target], *names]), np.flatnonzero(rows) if rows.dtype == bool else rows)
        return Readings(part.replacing({target: pa.nulls(len(part), part[target].type)}), self.precisions)


def _distinct(lists: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(name for names in lists for name in names))
