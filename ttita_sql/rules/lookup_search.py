"""Finds lookups: a quick screening of rows that share a key, then a trial of the most promising."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..steps import Progress, Steps
from .constraints import Constraint
from .fingerprints import UNKNOWN, combined
from .identifiers import identifiers, identifies
from .lookup_trial import Trial
from .lookups import Lookup
from .precision import Precision
from .sample import Sample
from .sql_text import lookup_text

# Limits on the work.
MOST_COLUMNS_IN_PAIRS = 40
ROWS_FOR_PAIRS = 12_000
SCREENED_ROW_PAIRS = 200
TRIALS_PER_TARGET = 12
MOST_ROWS_IN_TRIALS = 30_000_000
LOOKUPS_PER_TARGET = 4

# Set by reading what was found in the tables of R's packages.
SCREENED_AGREEMENT = 0.8
SCREENED_DISAGREEMENT_BESIDE_CHANCE = 0.3
LEAST_TESTED_SHARE = 0.25  # of the known rows: a key that seldom repeats finds only records that were entered twice
LEAST_GAIN = 0.01  # the share of rows that only a further lookup can fill

IDENTIFIER, LABEL, WHOLE_NUMBER, MEASURE, PAIR = range(5)  # what a lookup is by, the likeliest key first


class Candidate(NamedTuple):
    by: tuple[str, ...]
    order: int
    keys: np.ndarray
    trial: Trial


class LookupSearch:
    def __init__(
        self, sample: Sample, precisions: Mapping[str, Precision], formulas: list[Constraint], entity: str | None
    ) -> None:
        self.sample, self.precisions = sample, precisions
        self.formulas = [set(formula.columns) for formula in formulas]
        self.identifiers = identifiers(sample, entity)
        self.repeating = [name for name in sample.varying if sample.counts[name].max() > 1]

    def run(self) -> Steps[list[Lookup]]:
        """Lookups that have no keys yet."""
        screened = yield from self._screen()
        trials = max(1, min(TRIALS_PER_TARGET, MOST_ROWS_IN_TRIALS // (len(self.sample) * max(1, len(screened)))))
        lookups = []
        for done, (target, keys) in enumerate(screened.items()):
            yield Progress("", 0.5 + 0.5 * done / len(screened))
            chosen = self._choose(target, list(itertools.islice(self._convincing(target, keys, trials), trials)))
            lookups += [self._lookup(target, candidate) for candidate in chosen]
        return lookups

    def _screen(self) -> Steps[dict[str, list[tuple[str, ...]]]]:
        """For each column, the keys whose rows mostly agree on it, the likeliest first."""
        sample, names = self.sample, self.repeating
        if not names:
            return {}
        prints = np.stack([sample.prints[name] for name in names], axis=1)  # [rows, columns]
        chance = np.array([1 - np.sum((sample.counts[name] / sample.counts[name].sum()) ** 2) for name in names])
        most_disagreement = np.minimum(1 - SCREENED_AGREEMENT, SCREENED_DISAGREEMENT_BESIDE_CHANCE * chance)
        paired = sorted(names, key=lambda name: (self._order((name,)), len(sample.counts[name])))
        pairs = itertools.combinations([name for name in names if name in paired[:MOST_COLUMNS_IN_PAIRS]], 2)
        all_keys = [*((name,) for name in names), *pairs]

        found = defaultdict(list)
        for done, by in enumerate(all_keys):
            yield Progress("", 0.5 * done / len(all_keys))
            rows = len(sample) if len(by) == 1 else ROWS_FOR_PAIRS
            first, second = (prints[each] for each in _rows_sharing(combined([sample.prints[n][:rows] for n in by])))
            both_known = (first != UNKNOWN) & (second != UNKNOWN)  # [pairs of rows, columns]
            compared, differing = both_known.sum(axis=0), (both_known & (first != second)).sum(axis=0)
            for place in np.flatnonzero((compared >= 4) & (differing <= most_disagreement * compared)):
                if self._is_of_use(names[place], by):
                    # Among keys of one order, those that agree best come first, and then those that repeat most.
                    disagreement = round(differing[place] / compared[place], 1)
                    key_count = np.prod([len(sample.counts[name]) for name in by])
                    found[names[place]].append((self._order(by), disagreement, key_count, by))
        return {name: [entry[-1] for entry in sorted(found[name])] for name in names if name in found}

    def _order(self, by: tuple[str, ...]) -> int:
        if len(by) > 1:
            return PAIR
        if by[0] in self.identifiers:
            return IDENTIFIER
        if self.sample.kinds[by[0]] not in ("number", "time"):
            return LABEL
        return WHOLE_NUMBER if self.precisions[by[0]].step >= 1 else MEASURE

    def _is_of_use(self, target: str, by: tuple[str, ...]) -> bool:
        """It fills a target, or it rules out labels of one, as a known state rules out most cities."""
        sample = self.sample
        if target in by or (sample.kinds[target] == "key" and self._order(by) >= MEASURE):
            return False
        for columns in self.formulas:
            is_within = columns >= {target, *by}
            if columns <= {target, *by} or (is_within and any(self._order((name,)) == MEASURE for name in by)):
                return False
        return target in sample.targets or (
            len(by) == 1 and by[0] in sample.targets and sample.kinds[by[0]] == "category"
        )

    def _convincing(self, target: str, all_keys: list[tuple[str, ...]], trials: int) -> Iterator[Candidate]:
        sample, values = self.sample, self.sample.prints[target]
        is_private = sample.kinds[target] == "key"
        sufficient: set[str] = set()
        for by in itertools.islice((by for by in all_keys if sufficient.isdisjoint(by)), trials):
            keys, order = combined([sample.prints[name] for name in by]), self._order(by)
            trial = Trial.of(keys, values, needs_unanimity=is_private)
            if not trial.is_convincing:
                continue
            if len(by) == 1 and trial.holds > 1 - LEAST_GAIN * 3:
                sufficient.add(by[0])
            is_common = trial.tested.sum() >= LEAST_TESTED_SHARE * np.sum((keys != UNKNOWN) & (values != UNKNOWN))
            if (is_common or order == IDENTIFIER) and (
                not is_private or identifies(by[0], trial, sample, order == IDENTIFIER)
            ):
                yield Candidate(by, order, keys, trial)

    def _choose(self, target: str, candidates: list[Candidate]) -> list[Candidate]:
        """The simplest lookup, then those that fill other rows, or the same rows when its key is missing."""
        values = self.sample.prints[target]
        if self.sample.kinds[target] == "key" and any(each.order == IDENTIFIER for each in candidates):
            candidates = [each for each in candidates if each.order == IDENTIFIER]
        chosen: list[Candidate] = []
        covered = np.zeros(len(values), bool)
        for candidate in sorted(candidates, key=lambda each: (each.order, -each.trial.accuracy)):
            gain = np.sum(candidate.trial.right & ~covered) / np.sum(values != UNKNOWN)
            is_spare = candidate.order < MEASURE and len(chosen) < 2
            if (gain >= LEAST_GAIN or is_spare) and all(_stands_alone(candidate, each, values) for each in chosen):
                chosen.append(candidate)
                covered |= candidate.trial.right
        return sorted(chosen[:LOOKUPS_PER_TARGET], key=lambda each: -each.trial.accuracy)

    def _lookup(self, target: str, candidate: Candidate) -> Lookup:
        by, trial = list(candidate.by), candidate.trial
        return Lookup(
            target,
            by,
            lookup_text(target, by),
            support=int(trial.tested.sum()),
            kept=int(trial.kept.sum()),
            accuracy=trial.accuracy,
            is_private=self.sample.kinds[target] == "key",
            keys=np.array([], np.uint64),
            values=pa.array([], self.sample.table[target].type),
            shares=np.array([], np.float32),
        )


def _rows_sharing(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some pairs of rows that have the same key."""
    # The low bits give way to the row's number, so that a quick sort of values orders the rows the same way anywhere.
    row_bits = np.uint64(len(keys).bit_length())
    rows = np.flatnonzero(keys != UNKNOWN)
    ordered = np.sort((keys[rows] << row_bits) | rows.astype(np.uint64))
    firsts = np.flatnonzero(ordered[1:] >> row_bits == ordered[:-1] >> row_bits)
    firsts = firsts[np.linspace(0, len(firsts) - 1, min(len(firsts), SCREENED_ROW_PAIRS)).astype(np.int64)]
    row_mask = (np.uint64(1) << row_bits) - np.uint64(1)
    return (ordered[firsts] & row_mask).astype(np.int64), (ordered[firsts + 1] & row_mask).astype(np.int64)


def _stands_alone(candidate: Candidate, simpler: Candidate, values: np.ndarray) -> bool:
    """Whether a lookup also holds between rows that differ in a simpler key.

    The day on which customers joined seems to give their city, but only while no two of them share the day.
    """
    if candidate.order == IDENTIFIER:
        return True
    both = combined([candidate.keys, simpler.keys])
    rows = np.flatnonzero((both != UNKNOWN) & (values != UNKNOWN))
    rows = rows[np.unique(both[rows], return_index=True)[1]]
    trial = Trial.of(candidate.keys[rows], values[rows])
    return trial.is_convincing or (candidate.order == LABEL and trial.errors == 0)
