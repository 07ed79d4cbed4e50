"""Finds values that a label forces: without a job, no hours are worked."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ..steps import Progress, Steps
from ..table.values import as_numbers, is_number
from .constraints import Clause, Constraint, Membership
from .fingerprints import UNKNOWN, combined
from .lookup_trial import LEAST_SURPRISE
from .lookups import Lookup
from .sample import Sample
from .sql_text import membership_text

# Limits on the work.
SCREENED_ROWS = 200
MOST_GROUPS = 1_000
MOST_TRIALS = 5_000
RULES_PER_TARGET = 6

# Set by reading what was found in the tables of R's packages, and in random and shuffled tables.
MOST_LABELS = 20  # a column with more labels names things, and is a key for lookups
FEWEST_ROWS_FORCING_ZERO = 25
FEWEST_ROWS_FORCING = 100
MOST_EXCEPTIONS = 0.002
MOST_EXCEPTIONS_BESIDE_CHANCE = 0.03


def find_forced_values(sample: Sample, lookups: list[Lookup], formulas: list[Constraint]) -> Steps[list[Constraint]]:
    """Labels under which a target always has one value, unless a lookup or a formula says so already."""
    explained = {lookup.name for lookup in lookups}
    explained |= {pair for rule in formulas for pair in itertools.permutations(rule.columns, 2)}
    suspects = (each for each in _suspects(sample) if (each[0], each[1]) not in explained)
    found: dict[str, list[Constraint]] = defaultdict(list)
    for done, (target, name, rows) in enumerate(itertools.islice(suspects, MOST_TRIALS)):
        yield Progress("", done / MOST_TRIALS)
        keys = [lookup.by for lookup in lookups if lookup.target == target]
        if rule := _forced(sample, target, name, rows, keys):
            found[target].append(rule)

    # Between two flags, a rule and its converse are the same rule.
    distinct: dict[frozenset[str], Constraint] = {}
    for rules in found.values():
        for rule in sorted(rules, key=lambda rule: -rule.support)[:RULES_PER_TARGET]:
            distinct.setdefault(frozenset(rule.text.split(" OR ")), rule)
    return list(distinct.values())


def _suspects(sample: Sample) -> Iterator[tuple[str, str, np.ndarray]]:
    """A target, another column, and the rows of one of its labels, of which the first have about one value."""
    targets = [name for name in sample.varying if name in sample.targets and sample.kinds[name] not in ("key", "text")]
    if not targets:
        return
    prints = np.stack([sample.prints[name] for name in targets])  # [targets, rows]
    for name, rows in itertools.islice(_labelled_groups(sample), MOST_GROUPS):
        screened = prints[:, rows[:SCREENED_ROWS]]
        highest = screened.max(axis=1, keepdims=True)
        lowest = np.where(screened == UNKNOWN, highest, screened).min(axis=1, keepdims=True)
        # With one exception at most, the highest or the lowest fingerprint is the commonest.
        commonest = np.maximum((screened == highest).sum(axis=1), (screened == lowest).sum(axis=1))
        known = (screened != UNKNOWN).sum(axis=1)
        for place in np.flatnonzero((known > 0) & (known - commonest <= 1)):
            if targets[place] != name:
                yield targets[place], name, rows


def _labelled_groups(sample: Sample) -> Iterator[tuple[str, np.ndarray]]:
    """The rows of each label of a category or of a flag, and those in which an amount is zero."""
    for name in sample.varying:
        prints = sample.prints[name]
        if _is_amount(name, sample):
            groups = [np.flatnonzero(as_numbers(sample.table[name]) == 0)]
        elif sample.kinds[name] in ("category", "number") and len(sample.counts[name]) <= MOST_LABELS:
            groups = [np.flatnonzero(prints == label) for label in np.unique(prints[prints != UNKNOWN])]
        else:
            continue
        yield from ((name, rows) for rows in groups if len(rows) >= FEWEST_ROWS_FORCING_ZERO)


def _is_amount(name: str, sample: Sample) -> bool:
    return sample.kinds[name] == "number" and len(sample.counts[name]) > 2


def _forced(sample: Sample, target: str, name: str, rows: np.ndarray, keys: list[list[str]]) -> Constraint | None:
    """`keys` are those of the target's lookups. The rows of one key are one witness, however many they are."""
    prints = sample.prints[target]
    rows = rows[prints[rows] != UNKNOWN]
    _, examples, counts = np.unique(prints[rows], return_index=True, return_counts=True)
    example, kept = rows[examples[counts.argmax()]], int(counts.max())
    label, value = (sample.table[each].take([example]) for each in (name, target))

    is_zero = _is_amount(target, sample) and as_numbers(value)[0] == 0
    chance = np.sum(prints == prints[example]) / np.sum(prints != UNKNOWN)
    allowed = len(rows) * min(MOST_EXCEPTIONS, MOST_EXCEPTIONS_BESIDE_CHANCE * (1 - chance))
    if len(rows) < (FEWEST_ROWS_FORCING_ZERO if is_zero else FEWEST_ROWS_FORCING) or len(rows) - kept > allowed:
        return None
    witnesses = min([kept, *(len(np.unique(combined([sample.prints[each][rows] for each in by]))) for by in keys)])
    if -witnesses * np.log(chance) < LEAST_SURPRISE:
        return None

    conditions = [other_label(name, label, sample), Membership(target, value)]
    text = " OR ".join(map(membership_text, conditions))
    return Constraint("bound", target, text, [Clause([*conditions])], len(rows), kept)


def other_label(name: str, label: pa.Array, sample: Sample) -> Membership:
    """That the column has another label. A flag has only one other, so there the rule also fills the flag."""
    excuse = Membership(name, label, negated=True)
    if len(sample.counts[name]) == 2 and (pa.types.is_boolean(label.type) or is_number(label.type)):
        known = sample.table[name].drop_null()
        if np.isin(as_numbers(known), (0, 1)).all():
            return Membership(name, known.take([excuse.admits(known).argmax()]))
    return excuse
