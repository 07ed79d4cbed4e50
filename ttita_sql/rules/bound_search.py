"""Finds bounds: a column that is never below another, and a value that a label forces."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from ..steps import Progress, Steps
from ..table.values import as_numbers, is_number
from .constraints import Clause, Comparison, Constraint, Membership
from .expressions import column
from .fingerprints import UNKNOWN
from .lookups import Lookup
from .precision import Precision
from .sample import Sample
from .sql_text import name_text, value_text

# Limits on the work.
SCREENED_ROWS = 200
TRIALS_PER_SIDE = 12
BOUNDS_PER_SIDE = 4
ROWS_FOR_ORDER = 5_000
MOST_LABELS = 20  # of a column that forces values: one with more labels names things, and is a key for lookups
MOST_FORCING_LABELS = 1_000
FORCED_PER_TARGET = 6

# Set by reading what was found in the tables of R's packages, and in random and shuffled tables.
LEAST_SURPRISE = 20.0  # in nats: shuffled rows would keep the rule about twice in a billion trials
MOST_EXCEPTIONS = {"number": 0.001, "time": 0.01}
MOST_EXCEPTIONS_BESIDE_CHANCE = 0.03
LEAST_CHANCE_EXCEPTIONS = 0.01  # columns that hardly overlap are ordered by their sizes, not by a rule
FEWEST_ROWS_FORCING_ZERO = 25
FEWEST_ROWS_FORCING = 100
MOST_FORCED_EXCEPTIONS = 0.002


def find_orders(sample: Sample, precisions: Mapping[str, Precision]) -> Steps[list[Constraint]]:
    """For each target, the columns that bound it most tightly from above and from below."""
    names = [name for name in sample.numeric if sample.kinds[name] in MOST_EXCEPTIONS and len(sample.counts[name]) > 2]
    if len(names) < 2:
        return []
    head = sample.head(ROWS_FOR_ORDER)
    numbers = np.stack([as_numbers(head[name]) for name in names])  # [columns, rows]
    # A date, a time of day and a number are not compared with each other.
    scales = np.array([(name in sample.times) + pa.types.is_time(head[name].type) for name in names])
    found = {}
    for place, target in enumerate(names):
        yield Progress("", place / len(names))
        if target not in sample.targets:
            continue
        for side in (1, -1):
            bounding = _bounding(side * numbers[place], numbers, side, scales == scales[place], sample.kinds[target])
            for other in [other for other in bounding if other != place][:BOUNDS_PER_SIDE]:
                high, low = (place, other)[::side]
                found[high, low] = _order(target, names[high], names[low], numbers[high] - numbers[low], precisions)
    return list(found.values())


def _bounding(own: np.ndarray, numbers: np.ndarray, side: int, comparable: np.ndarray, kind: str) -> list[int]:
    """The columns that, times `side`, are never above `own`, though they would be if the rows were shuffled."""
    rows = np.flatnonzero(~np.isnan(own))[:SCREENED_ROWS]
    screened = side * numbers[:, rows]
    exceptions, by_chance = (screened > own[rows]).sum(axis=1), (screened > np.roll(own[rows], 1)).sum(axis=1)
    likely = np.flatnonzero(comparable & (exceptions <= 3 * MOST_EXCEPTIONS[kind] * len(rows) + 1) & (by_chance > 0))
    bounding = []
    for other in likely[np.argsort(-by_chance[likely], kind="stable")][:TRIALS_PER_SIDE]:
        both = ~np.isnan(own) & ~np.isnan(numbers[other])
        high, low = own[both], side * numbers[other, both]
        expected = np.sum(len(low) - np.searchsorted(np.sort(low), high, side="right")) / max(1, len(low))
        allowed = min(MOST_EXCEPTIONS[kind] * len(low), MOST_EXCEPTIONS_BESIDE_CHANCE * expected)
        is_telling = expected >= max(LEAST_SURPRISE, LEAST_CHANCE_EXCEPTIONS * len(low))
        if is_telling and np.sum(low > high) <= allowed and np.any(low < high):
            bounding.append(int(other))
    return bounding


def _order(target: str, high: str, low: str, distances: np.ndarray, precisions: Mapping[str, Precision]) -> Constraint:
    # Two columns that come within a step of each other and are never equal must differ.
    step = max(precisions[high].step, precisions[low].step)
    is_strict = not np.any(distances == 0) and np.sum(distances <= 1.5 * step) >= LEAST_SURPRISE
    sign = ">" if is_strict else ">="
    clause = Clause([Comparison(column(high), sign, column(low))])
    return Constraint("bound", target, f"{name_text(high)} {sign} {name_text(low)}", [clause], support=0, kept=0)


def find_forced_values(sample: Sample, others: list[Lookup | Constraint]) -> Steps[list[Constraint]]:
    """Labels under which a target always has one value, unless one of the other rules says so already."""
    explained = {(rule.target, *rule.by) for rule in others if isinstance(rule, Lookup)}
    formulas = [set(rule.columns) for rule in others if isinstance(rule, Constraint)]
    targets = [name for name in sample.varying if name in sample.targets and sample.kinds[name] not in ("key", "text")]
    if not targets:
        return []
    prints = np.stack([sample.prints[name] for name in targets])  # [targets, rows]
    found = []
    for done, (name, rows) in zip(range(MOST_FORCING_LABELS), _labelled_groups(sample), strict=False):
        yield Progress("", done / MOST_FORCING_LABELS)
        screened = prints[:, rows[:SCREENED_ROWS]]
        highest = screened.max(axis=1, keepdims=True)
        lowest = np.where(screened == UNKNOWN, highest, screened).min(axis=1, keepdims=True)
        # With one exception at most, the highest or the lowest fingerprint is the commonest.
        commonest = np.maximum((screened == highest).sum(axis=1), (screened == lowest).sum(axis=1))
        for place in np.flatnonzero((screened != UNKNOWN).sum(axis=1) - commonest <= 1):
            target = targets[place]
            is_new = target != name and (target, name) not in explained and {target, name} not in formulas
            if is_new and (forced := _forced(sample, name, rows, target)):
                found.append(forced)
    per_target: Counter[str] = Counter()
    kept = []
    for rule in sorted(found, key=lambda rule: -rule.support):
        per_target[rule.target] += 1
        if per_target[rule.target] <= FORCED_PER_TARGET:
            kept.append(rule)
    return kept


def _labelled_groups(sample: Sample) -> Iterator[tuple[str, np.ndarray]]:
    """The rows of each label of a category or of a flag, and those in which a number is zero."""
    for name in sample.varying:
        prints, levels = sample.prints[name], len(sample.counts[name])
        if sample.kinds[name] == "number" and levels > 2:
            groups = [np.flatnonzero(as_numbers(sample.table[name]) == 0)]
        elif sample.kinds[name] in ("category", "number") and levels <= MOST_LABELS:
            groups = [np.flatnonzero(prints == label) for label in np.unique(prints[prints != UNKNOWN])]
        else:
            continue
        yield from ((name, rows) for rows in groups if len(rows) >= FEWEST_ROWS_FORCING_ZERO)


def _forced(sample: Sample, name: str, rows: np.ndarray, target: str) -> Constraint | None:
    prints = sample.prints[target]
    rows = rows[prints[rows] != UNKNOWN]
    if len(rows) < FEWEST_ROWS_FORCING_ZERO:
        return None
    _, examples, counts = np.unique(prints[rows], return_index=True, return_counts=True)
    example, kept = rows[examples[counts.argmax()]], int(counts.max())
    label, value = (sample.table[each].take([example]) for each in (name, target))
    is_amount = is_number(value.type) and len(sample.counts[target]) > 2
    fewest = FEWEST_ROWS_FORCING_ZERO if is_amount and as_numbers(value)[0] == 0 else FEWEST_ROWS_FORCING
    chance = np.sum(prints == prints[example]) / np.sum(prints != UNKNOWN)
    allowed = len(rows) * min(MOST_FORCED_EXCEPTIONS, MOST_EXCEPTIONS_BESIDE_CHANCE * (1 - chance))
    if len(rows) < fewest or len(rows) - kept > allowed or -kept * np.log(chance) < LEAST_SURPRISE:
        return None
    excuse = _other_label(name, label, sample)
    excuse_text = f"{name_text(name)} {'<>' if excuse.negated else '='} {value_text(excuse.values)}"
    text = f"{excuse_text} OR {name_text(target)} = {value_text(value)}"
    return Constraint("bound", target, text, [Clause([excuse, Membership(target, value)])], len(rows), kept)


def _other_label(name: str, label: pa.Array, sample: Sample) -> Membership:
    """That the column has another label. A flag has only one other, so there the rule also fills the flag."""
    excuse = Membership(name, label, negated=True)
    is_readable = pa.types.is_boolean(label.type) or is_number(label.type)
    if is_readable and len(sample.counts[name]) == 2:
        known = sample.table[name].drop_null()
        if np.isin(as_numbers(known), (0, 1)).all():
            return Membership(name, known.take([excuse.admits(known).argmax()]))
    return excuse
