"""Groups the targets that rules tie together, in the order in which to estimate them."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

from .constraints import Comparison, Constraint, Membership
from .lookups import Lookup


def tied_groups(
    lookups: Sequence[Lookup],
    constraints: Sequence[Constraint],
    kinds: Mapping[str, str],
    value_counts: Mapping[str, int],
) -> list[list[str]]:
    """`value_counts` has the number of distinct values of each target that can be estimated."""
    ties = [rule.columns for rule in constraints] + [list(lookup.name) for lookup in lookups]
    groups: list[set[str]] = []
    for tie in ties:
        joined = [group for group in groups if not group.isdisjoint(tie)]
        groups = [group for group in groups if group not in joined] + [set(tie).union(*joined)]

    earlier = _earlier_columns(lookups, constraints, kinds)
    # Where no rule says otherwise, the coarse columns come first, since a fine one can make up any remainder.
    coarse_first = sorted(value_counts, key=value_counts.__getitem__)
    ordered = dict.fromkeys(each for name in coarse_first for each in _after_its_inputs(name, earlier, coarse_first))
    members = ([name for name in ordered if name in group] for group in groups)
    return [group for group in members if len(group) > 1]


def _earlier_columns(
    lookups: Sequence[Lookup], constraints: Sequence[Constraint], kinds: Mapping[str, str]
) -> dict[str, set[str]]:
    """For each column, all that come before it. Where rules disagree, a formula's order counts, and then a lookup's."""
    every_condition = (each for rule in constraints for clause in rule.clauses for each in clause.conditions)
    orders = [each.order for each in every_condition if isinstance(each, Comparison)]
    pairs = [pair for order in orders for pair in itertools.combinations(order, 2)]
    # An estimated label is one that a lookup knows, whereas an estimated number seldom is.
    for lookup in sorted(lookups, key=lambda lookup: any(kinds[name] in ("number", "time") for name in lookup.by)):
        pairs += [(lookup.target, name) if lookup.needs_given_key else (name, lookup.target) for name in lookup.by]
    for rule in constraints:
        conditions = [each for clause in rule.clauses for each in clause.conditions[:-1]]
        pairs += [(each.column, rule.target) for each in conditions if isinstance(each, Membership)]
    earlier: dict[str, set[str]] = defaultdict(set)
    for first, second in pairs:
        if first != second and second not in earlier[first] and first not in earlier[second]:
            inherited = {first, *earlier[first]}
            for name in [second, *(name for name, before in earlier.items() if second in before)]:
                earlier[name] |= inherited
    return earlier


def _after_its_inputs(name: str, earlier: Mapping[str, set[str]], order: list[str]) -> list[str]:
    inputs = [other for other in order if other in earlier[name]]
    return [*sorted(inputs, key=lambda other: len(earlier[other])), name]
