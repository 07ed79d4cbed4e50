"""Finds lookups: tries the keys that screening left, and judges which of them convince."""

import itertools
import math
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from ..steps import Progress, Steps, part_of
from .constraints import Constraint
from .fingerprints import UNKNOWN, combined
from .identifiers import identifiers, identifies, is_private
from .lookup_choice import Candidate, KeyKind, choose, surest
from .lookup_screening import Key, screen
from .lookup_trial import LEAST_SURPRISE, Trial
from .lookups import Lookup, distinct
from .precision import Precision
from .sample import Sample
from .sql_text import lookup_text

# Limits on the work.
MOST_COLUMNS_IN_PAIRS = 40
TRIALS_PER_TARGET = 12
MOST_ROWS_IN_TRIALS = 20_000_000
ROWS_OF_OVERHEAD = 4_000  # a trial of no rows takes as long as this many more

# Set by reading what was found in the tables of R's packages.
LEAST_TESTED_SHARE = 0.25  # of the known rows: a key that seldom repeats finds only records that were entered twice
SUFFICIENT_HOLDS = 0.98  # a key that does this well gets no second column
MOST_EXCEPTIONS_BESIDE_ONE_COLUMN = 0.06
MOST_ERRORS_BY_AMOUNT = 0.005  # an amount that mostly gives another column is merely correlated with it
MOST_STRANGE_SHARE = 0.05
AMOUNTS = (KeyKind.WHOLE_NUMBER, KeyKind.MEASURE)


class LookupSearch:
    def __init__(
        self, sample: Sample, precisions: Mapping[str, Precision], formulas: list[Constraint], entity: str | None
    ) -> None:
        self.sample, self.precisions = sample, precisions
        # For each column, the columns of each formula that it is in.
        self.formulas = {
            name: [set(each.columns) for each in formulas if name in each.columns] for name in sample.kinds
        }
        self.identifiers = identifiers(sample, entity)
        self.screened: dict[str, dict[Key, float]] = {}

    def run(self) -> Steps[list[Lookup]]:
        """Lookups that have no keys yet."""
        sample = self.sample
        names = [name for name in sample.varying if sample.counts[name].max() > 1]
        if len(names) < 2:
            return []
        likeliest = sorted(names, key=lambda name: (self._kind((name,)), len(sample.counts[name])))
        paired = [name for name in names if name in likeliest[:MOST_COLUMNS_IN_PAIRS] and not self._is_measure(name)]
        screened = self.screened = yield from part_of(screen(sample, likeliest, paired), "", 0, 0.5)

        trials = max(
            1, min(TRIALS_PER_TARGET, MOST_ROWS_IN_TRIALS // ((len(sample) + ROWS_OF_OVERHEAD) * max(1, len(screened))))
        )
        lookups = []
        for done, (target, disagreements) in enumerate(screened.items()):
            yield Progress("", 0.5 + 0.5 * done / len(screened))
            private = is_private(target, sample)
            candidates = list(self._convincing(target, self._worth_trying(target, disagreements), trials, private))
            chosen = choose(surest(candidates) if private else candidates, sample.prints[target])
            lookups += [self._lookup(target, candidate, private) for candidate in chosen]
        return lookups

    def _is_measure(self, name: str) -> bool:
        return self.sample.kinds[name] in ("number", "time") and self.precisions[name].step < 1

    def _kind(self, by: Key) -> KeyKind:
        if len(by) > 1:
            return KeyKind.PAIR
        if by[0] in self.identifiers:
            return KeyKind.IDENTIFIER
        if self.sample.kinds[by[0]] not in ("number", "time"):
            return KeyKind.LABEL
        if self._is_measure(by[0]):
            return KeyKind.MEASURE
        # Evenly spread numbers span 3.5 standard deviations.
        precision = self.precisions[by[0]]
        is_dense = precision.spread <= precision.step * len(self.sample.counts[by[0]]) / 2
        return KeyKind.SERIAL if is_dense else KeyKind.WHOLE_NUMBER

    def _worth_trying(self, target: str, disagreements: Mapping[Key, float]) -> list[Key]:
        """Among keys of one kind, those that agree best come first, and then those that repeat most."""

        def promise(by: Key) -> tuple[KeyKind, float, int]:
            return self._kind(by), round(disagreements[by], 1), math.prod(len(self.sample.counts[name]) for name in by)

        return sorted((by for by in disagreements if self._is_of_use(target, by)), key=promise)

    def _is_of_use(self, target: str, by: Key) -> bool:
        """It says more than the formulas, and it fills a target or rules out labels of one, as a state does cities."""
        names, kind = {target, *by}, self._kind(by)
        if kind == KeyKind.PAIR and (
            all(self.formulas[name] for name in names) or self._follows_from_formula(target, by)
        ):
            return False
        if any(columns <= names or (kind == KeyKind.MEASURE and columns >= names) for columns in self.formulas[target]):
            return False
        is_by_label = len(by) == 1 and self.sample.kinds[by[0]] == "category"
        return target in self.sample.targets or (is_by_label and by[0] in self.sample.targets)

    def _follows_from_formula(self, target: str, by: Key) -> bool:
        """A product gives its price, so a total needs no lookup by product and quantity, which could be out of date."""

        def is_given(name: str) -> bool:
            return name in by or any((each,) in self.screened.get(name, ()) for each in by)

        return any(all(map(is_given, columns - {target})) for columns in self.formulas[target])

    def _convincing(self, target: str, all_keys: list[Key], trials: int, private: bool) -> Iterator[Candidate]:
        sample, values = self.sample, self.sample.prints[target]
        sufficient: set[str] = set()
        untried = (by for by in all_keys if sufficient.isdisjoint(by) and not (private and len(by) > 1))
        for by in itertools.islice(untried, trials):
            keys, kind = combined([sample.prints[name] for name in by]), self._kind(by)
            if kind in AMOUNTS or kind == KeyKind.PAIR:  # between copies of a row, any amount seems to be a key
                keys = np.where(sample.is_copy, UNKNOWN, keys)
            trial = Trial.of(keys, values)
            if not trial.is_convincing or (
                kind in AMOUNTS and trial.errors > MOST_ERRORS_BY_AMOUNT * trial.answered.sum()
            ):
                continue
            if kind != KeyKind.PAIR and trial.holds >= SUFFICIENT_HOLDS:
                sufficient.add(by[0])
            is_rare = trial.tested.sum() < LEAST_TESTED_SHARE * np.sum((keys != UNKNOWN) & (values != UNKNOWN))
            if is_rare and kind != KeyKind.IDENTIFIER:
                continue
            if kind == KeyKind.PAIR and not all(_beats(trial, sample.prints[name], values) for name in by):
                continue
            if not private or identifies(by[0], target, trial, sample, kind == KeyKind.IDENTIFIER):
                yield Candidate(by, kind, keys, trial)

    def _lookup(self, target: str, candidate: Candidate, private: bool) -> Lookup:
        by, trial = list(candidate.by), candidate.trial
        # Unlike a key, a text is also derived once the row has estimates, from which its key must not have followed.
        is_private_text = private and self.sample.kinds[target] == "text"
        return Lookup(
            target,
            by,
            lookup_text(target, by),
            support=int(trial.tested.sum()),
            kept=int(trial.kept.sum()),
            accuracy=trial.accuracy,
            is_private=private,
            needs_given_key=is_private_text or _are_keyless_rows_different(candidate.keys, self.sample.prints[target]),
            keys=np.array([], np.uint64),
            values=pa.array([], self.sample.table[target].type),
            shares=np.array([], np.float32),
        )


def _beats(pair: Trial, single_keys: np.ndarray, values: np.ndarray) -> bool:
    """Whether a key of two columns removes nearly all the exceptions that one of them has in the same rows."""
    exceptions = np.sum(pair.tested & ~pair.kept)
    single_exceptions = np.sum(pair.tested & ~Trial.of(single_keys, values).kept)
    return bool(single_exceptions >= max(LEAST_SURPRISE, exceptions / MOST_EXCEPTIONS_BESIDE_ONE_COLUMN))


def _are_keyless_rows_different(keys: np.ndarray, values: np.ndarray) -> bool:
    """Whether the rows without a key have many more new values than further rows with a key would bring."""
    with_key, without_key = (values[(values != UNKNOWN) & rows] for rows in (keys != UNKNOWN, keys == UNKNOWN))
    seen, _, counts = distinct(with_key)
    expected_share = np.sum(counts == 1) / len(with_key)  # Good and Turing's estimate
    surplus = np.sum(~np.isin(without_key, seen)) - expected_share * len(without_key)
    return bool(surplus > MOST_STRANGE_SHARE * len(without_key) + 2 * np.sqrt(len(without_key)))
