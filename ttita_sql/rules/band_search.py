"""Finds labels that cut a number into bands, as age groups do."""

from collections.abc import Iterator
from math import lgamma

import numpy as np
import pyarrow as pa

from ..steps import Progress, Steps
from ..table.values import as_numbers
from .constraints import Clause, Comparison, Constraint
from .expressions import column, number
from .fingerprints import UNKNOWN
from .forced_search import MOST_LABELS, other_label
from .lookup_trial import LEAST_SURPRISE
from .sample import Sample
from .sql_text import membership_text, name_text, value_text

# Limits on the work.
SCREENED_ROWS = 500
MOST_RULES = 200

FEWEST_VALUES_PER_BAND = 2  # on average: with fewer, the number is a code for the label
FEWEST_ROWS_PER_BAND = 5


def find_bands(sample: Sample, formulas: list[Constraint], entity: str | None) -> Steps[list[Constraint]]:
    """A rule for each label, if no known row lies in another label's band."""
    amounts = [name for name in sample.numeric if sample.kinds[name] in ("number", "time")]
    labelled = [name for name in sample.varying if sample.kinds[name] in ("category", "number")]
    labelled = [name for name in labelled if len(sample.counts[name]) <= MOST_LABELS]
    if entity in sample.prints:
        # Entities whose levels have not met so far may well meet in a later period.
        labelled = [name for name in labelled if _varies_within(sample.prints[name], sample.prints[entity])]
    if not amounts:
        return []
    head = sample.head(SCREENED_ROWS)
    screened = np.stack([as_numbers(head[name]) for name in amounts], axis=1)  # [rows, amounts]
    found: list[Constraint] = []
    for done, name in enumerate(labelled):
        yield Progress("", done / len(labelled))
        for place in np.flatnonzero(_are_apart(sample.prints[name][:SCREENED_ROWS], screened)):
            amount = amounts[place]
            is_finer = len(sample.counts[amount]) >= FEWEST_VALUES_PER_BAND * len(sample.counts[name])
            is_wanted = name in sample.targets or amount in sample.targets
            is_new = not any({name, amount} <= set(rule.columns) for rule in formulas)
            if is_finer and is_wanted and is_new and len(found) < MOST_RULES:
                found += _bands(sample, name, amount)
    return found


def _varies_within(labels: np.ndarray, entities: np.ndarray) -> bool:
    known = labels != UNKNOWN
    order = np.argsort(entities[known])
    return bool(((np.diff(entities[known][order]) == 0) & (np.diff(labels[known][order]) != 0)).any())


def _are_apart(labels: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """For each column of [rows, columns], whether no two labels' ranges overlap."""
    groups = [numbers[labels == label] for label in np.unique(labels[labels != UNKNOWN])]
    if len(groups) < 2:
        return np.zeros(numbers.shape[1], bool)
    lows, highs = (np.sort([end.reduce(group) for group in groups], axis=0) for end in (np.fmin, np.fmax))
    return np.asarray(~(lows[1:] <= highs[:-1]).any(axis=0))


def _bands(sample: Sample, name: str, amount: str) -> Iterator[Constraint]:
    labels, numbers = sample.prints[name], as_numbers(sample.table[amount])
    rows = np.flatnonzero((labels != UNKNOWN) & ~np.isnan(numbers))
    if not len(rows) or not _are_apart(labels[rows], numbers[rows, None])[0]:
        return
    rows = rows[np.argsort(numbers[rows], kind="stable")]
    bands = np.split(rows, np.flatnonzero(np.diff(labels[rows])) + 1)
    # Rows with one value are one witness: a column of a few entities' sizes sorts their labels easily.
    sizes = np.array([len(np.unique(numbers[band])) for band in bands])
    surprise = lgamma(sizes.sum() + 1) - sum(map(lgamma, sizes + 1)) - lgamma(len(bands) + 1)
    is_serial = sizes.sum() > np.ptp(numbers[rows]) / 2 and len(rows) >= 2 * LEAST_SURPRISE * len(bands)
    if surprise < LEAST_SURPRISE and not is_serial:
        return
    for place, band in enumerate(bands):
        if len(band) >= FEWEST_ROWS_PER_BAND:
            # The true cut lies somewhere in the gap between two bands, so each reaches to its neighbour.
            edges = {}
            if place > 0:
                edges[">"] = sample.table[amount].take(bands[place - 1][-1:])
            if place + 1 < len(bands):
                edges["<"] = sample.table[amount].take(bands[place + 1][:1])
            yield _band(sample, name, amount, band, edges)


def _band(sample: Sample, name: str, amount: str, rows: np.ndarray, edges: dict[str, pa.Array]) -> Constraint:
    excuse = other_label(name, sample.table[name].take(rows[:1]), sample)
    clauses = []
    for sign, edge in edges.items():
        sides = column(amount), number(as_numbers(edge)[0])
        high, low = sides if sign == ">" else sides[::-1]
        clauses.append(Clause([excuse, Comparison(high, ">", low)]))
    limits = " AND ".join(f"{name_text(amount)} {sign} {value_text(edge)}" for sign, edge in edges.items())
    target = amount if amount in sample.targets else name
    return Constraint("bound", target, f"{membership_text(excuse)} OR {limits}", clauses)
