"""What rules leave open for a cell that they do not determine: a range of numbers, or some labels."""

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np
import pyarrow as pa

from ..table.table import Table
from ..table.values import as_numbers, to_mask
from .constraints import Clause, Comparison, Condition, Membership
from .fingerprints import UNKNOWN, combined, fingerprints
from .intervals import Interval
from .lookups import Lookup
from .readings import Readings


def number_range(target: str, clauses: Sequence[Clause], readings: Readings) -> Interval:
    """Of two clauses that contradict each other in a row, the earlier one counts. The target's cells are NULL."""
    own = [clause for clause in clauses if target in clause.columns]
    # The other gaps of an equation pass their own bounds on: a total of at most 100 limits each of its parts.
    equations = [each for clause in own for each in clause.conditions if _is_equation(each) and target in each.columns]
    others = [clause for clause in clauses if target not in clause.columns]
    partners = {name for equation in equations for name in equation.columns if name != target}
    readings.narrowed = {
        name: _range_of_partner(name, equations, others, readings)
        for name in partners
        if readings.table[name].null_count
    }
    limits = _range_under(target, own, readings)
    return limits.narrowed(readings.possible_range(target)) if equations else limits


def _range_of_partner(name: str, equations: list[Comparison], others: list[Clause], readings: Readings) -> Interval:
    """An absurd value of this gap must not explain away a wrong cell."""
    limits = _range_under(name, others, readings).narrowed(readings.possible_range(name))
    for equation in equations:
        if name in equation.plausible:
            limits = limits.narrowed(Interval(*(np.full(len(readings), end) for end in equation.plausible[name])))
    return limits


def _is_equation(condition: Condition) -> TypeGuard[Comparison]:
    return isinstance(condition, Comparison) and condition.sign == "="


def _range_under(name: str, clauses: Sequence[Clause], readings: Readings) -> Interval:
    limits = Interval.free(len(readings))
    for clause in clauses:
        for condition in clause.conditions:
            if name in condition.columns and (binds := clause.binds(condition, readings)).any():
                limits = limits.narrowed(_range_of(name, condition, readings), where=binds)
    return limits


def _range_of(name: str, condition: Condition, readings: Readings) -> Interval:
    if isinstance(condition, Comparison):
        return condition.range_of(name, readings)
    numbers, precision = as_numbers(condition.values), readings.precisions[name]
    if not condition.negated:
        return Interval(np.full(len(readings), numbers.min()), np.full(len(readings), numbers.max()))
    if precision.least == 0 and 0 in numbers:  # never negative, and not zero here
        return Interval(np.full(len(readings), precision.step), np.full(len(readings), np.inf))
    return Interval.free(len(readings))


def allowed_labels(
    target: str, labels: pa.Array, clauses: Sequence[Clause], lookups: Sequence[Lookup], readings: Readings
) -> np.ndarray:
    """A mask [rows, labels]. A rule that would leave a row no label at all is passed over in that row."""
    allowed = np.ones((len(readings), len(labels)), bool)
    masks = [
        *(_allowed_by_clause(target, labels, clause, readings) for clause in clauses if target in clause.columns),
        *(_allowed_by_lookup(target, labels, lookup, readings.table) for lookup in lookups if target in lookup.by),
    ]
    for mask in masks:
        both = allowed & mask
        np.copyto(allowed, both, where=both.any(axis=1, keepdims=True))
    return allowed


def _allowed_by_clause(target: str, labels: pa.Array, clause: Clause, readings: Readings) -> np.ndarray:
    allowed = np.zeros((len(readings), len(labels)), bool)
    for condition in clause.conditions:
        if target not in condition.columns:
            allowed |= condition.may_hold(readings)[:, None]
        elif isinstance(condition, Membership):
            allowed |= condition.admits(labels)
        else:
            low, high = condition.range_of(target, readings)
            allowed |= (low[:, None] <= as_numbers(labels)) & (as_numbers(labels) <= high[:, None])
    return allowed


def _allowed_by_lookup(target: str, labels: pa.Array, lookup: Lookup, table: Table) -> np.ndarray:
    """A key is out if its value differs from the row's own: no city is in another state."""
    parts = [
        fingerprints(labels)[None, :] if name == target else fingerprints(table[name])[:, None] for name in lookup.by
    ]
    keys = combined(parts)  # [1 or rows, labels]
    distinct_keys, places = np.unique(keys, return_inverse=True)
    values = fingerprints(lookup.values.take(lookup.places(distinct_keys)))[places.reshape(keys.shape)]
    own = fingerprints(table[lookup.target])[:, None]
    return (values == own) | (values == UNKNOWN) | (own == UNKNOWN)


def has_unseen_key(lookups: Sequence[Lookup], table: Table) -> np.ndarray:
    """Whether a row has a key of one of these lookups, and none that they know."""
    has_key, has_seen_key = np.zeros((2, len(table)), bool)
    for lookup in lookups:
        keys = lookup.keys_of(table)
        has_key |= keys != UNKNOWN
        has_seen_key |= to_mask(lookup.places(keys).is_valid())
    return has_key & ~has_seen_key
