"""Judges a lookup by leaving each row out, so that a key seen once proves nothing."""

from typing import NamedTuple

import numpy as np

from .fingerprints import UNKNOWN
from .lookups import Tally, distinct, is_settled

# Set by reading what was found in the tables of R's packages, and in random and shuffled tables.
LEAST_RIGHT = 0.9  # of the tested rows, where a key whose rows disagree gives no answer
MOST_ERRORS_BESIDE_CHANCE = 0.06  # as a share of the errors of always answering with the commonest value
LEAST_SURPRISE = 20.0  # in nats: shuffled rows would agree this well about twice in a billion trials


class Trial(NamedTuple):
    """Masks over the rows, and what they add up to."""

    tested: np.ndarray  # its key has another row
    kept: np.ndarray  # it has the value of most of those
    answered: np.ndarray  # they agree well enough to fill it
    right: np.ndarray  # and the fill is its value
    chance_errors: int
    surprise: float

    @classmethod
    def of(cls, keys: np.ndarray, values: np.ndarray) -> "Trial":
        tally = Tally.of(keys, values)
        rows = np.flatnonzero((keys != UNKNOWN) & (values != UNKNOWN))
        places = np.unique(keys[rows], return_inverse=True)[1]
        has_commonest = values[rows] == tally.values[places]
        others = tally.totals[places] - 1
        # Leaving one of two rows out leaves the other as the answer, whichever was counted as the commonest.
        agreeing = np.where(others == 1, 1, tally.counts[places] - has_commonest)
        is_right = has_commonest & (tally.counts[places] > 1)

        tested, kept, answered, right = np.zeros((4, len(keys)), bool)
        tested[rows] = others > 0
        kept[rows] = is_right & (2 * agreeing > others)
        answered[rows] = is_settled(agreeing, others, needs_unanimity=False)
        right[rows] = answered[rows] & is_right

        chance_errors = int(answered.sum() - distinct(values[answered])[2].max(initial=0))
        surprise = _surprise(tally, values[tested])
        return cls(tested, kept, answered, right, chance_errors, surprise)

    @property
    def errors(self) -> int:
        return int(self.answered.sum() - self.right.sum())

    @property
    def holds(self) -> float:
        return float(self.kept.sum() / max(1, self.tested.sum()))

    @property
    def accuracy(self) -> float:
        """Charged half an error that was not yet seen."""
        return float((self.right.sum() + 0.5) / (self.answered.sum() + 1))

    @property
    def is_accurate(self) -> bool:
        is_mostly_right = self.right.sum() >= LEAST_RIGHT * self.tested.sum()
        return is_mostly_right and self.errors <= MOST_ERRORS_BESIDE_CHANCE * self.chance_errors

    @property
    def is_convincing(self) -> bool:
        return self.is_accurate and self.surprise >= LEAST_SURPRISE


def _surprise(tally: Tally, tested_values: np.ndarray) -> float:
    """Minus the logarithm of the chance that each key's later rows repeat its first row's value."""
    repeated = tally.totals > 1
    values, _, counts = distinct(tested_values)
    own_counts = counts[np.searchsorted(values, tally.values[repeated])]
    shares = np.maximum(own_counts - 1, 1) / max(1, len(tested_values) - 1)
    return float(-((tally.counts[repeated] - 1) * np.log(shares)).sum())
