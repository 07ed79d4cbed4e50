"""Checks a rule that the user declared against the known rows."""

from collections.abc import Mapping

import numpy as np

from ..errors import TtitaError
from ..table.table import Table
from .constraints import Clause, Comparison, Condition, Constraint
from .equation_study import studied, with_least_rounding
from .parsing import RuleParser
from .precision import Precision
from .readings import Readings, part_of_table
from .sample import Sample


def declared_rule(text: str, table: Table, sample: Sample, precisions: Mapping[str, Precision]) -> Constraint:
    parsed = RuleParser(text, table, sample.kinds).clauses()
    readings, sampled = Readings(table, precisions), Readings(sample.table, precisions)
    clauses = [Clause([_fitted(each, clause, sampled) for each in clause.conditions]) for clause in parsed]

    conclusions = [clause.conditions[-1] for clause in clauses]
    is_formula = all(isinstance(each, Comparison) and each.sign == "=" for each in conclusions)
    names = [name for each in conclusions for name in each.columns]
    target = names[0] if is_formula else next((name for name in names if name in sample.targets), names[0])
    rule = Constraint("formula" if is_formula else "bound", target, text, clauses, declared=True).counted(readings)
    if rule.kept < rule.support / 2:
        raise TtitaError(
            f"The rule {text!r} is broken by {rule.support - rule.kept} of the {rule.support} known rows that test it. "
            "Correct the rule, or put a condition before it, as in 'cancelled OR shipped >= ordered'."
        )
    return rule


def _fitted(condition: Condition, clause: Clause, readings: Readings) -> Condition:
    """An equation may be off by the rounding that the rows under its condition show."""
    if not isinstance(condition, Comparison) or condition.sign != "=" or len(condition.columns) == 1:
        return condition
    rows = np.flatnonzero(readings.are_known(clause.columns) & clause.binds(condition, readings))
    testing = Readings(part_of_table(readings.table, condition.columns, rows), readings.precisions)
    # Half a unit of a quantity would excuse almost any total.
    roundable = [name for name in condition.columns if readings.precisions[name].step < 1]
    return studied(with_least_rounding(condition, roundable, testing), testing)
