"""Turns a predictor's guesses into distributions, from how its guesses missed on validation rows."""

from typing import NamedTuple

import numpy as np

from ..stored import Stored
from ..table.hashing import mix
from .estimates import LabelEstimate, NumberEstimate
from .histogram import Histogram
from .posterior import MAX_STANDARD_DEVIATIONS, Posterior, label_residuals, normal, weakly_shrunk

LEVELS = np.r_[0, 0.002, np.linspace(0.005, 0.995, 100), 0.998, 1]  # the edges of a histogram's segments
MIN_GROUP_CELLS = 200  # enough for a 90% interval to have ten cells beyond each end
POOLED_CELLS = 100  # a group's quantiles are drawn towards those of all cells, as if by this many
MAX_GROUPS = 8
MIN_POINT_MASS_SHARE = 0.15
MAX_POINT_MASSES = 4
SHARPNESSES = np.array([0.6, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 2])
SHARPNESS_PRIOR = 20  # the penalty on its squared logarithm, in units of log-likelihood


class Guesses(NamedTuple):
    """What a predictor makes of some cells, before anything is known of its errors."""

    values: np.ndarray  # [cells] numbers on a scale near 1, or [cells, labels] probabilities
    numbers: np.ndarray  # [cells, N] standardized numbers of the row, with NaN for missing. Draws correct their slopes.
    spreads: np.ndarray | None = None  # [cells] positive, and in proportion to the error that each number can expect

    @classmethod
    def join(cls, parts: list["Guesses"]) -> "Guesses":
        values, numbers, spreads = zip(*parts, strict=True)
        return cls(
            np.concatenate(values), np.concatenate(numbers), None if spreads[0] is None else np.concatenate(spreads)
        )


class NumberResiduals(Stored):
    """Cells are grouped by their guess, as errors are often skewed one way at the low end and another at the high."""

    group_starts: np.ndarray  # [groups - 1]
    quantiles: np.ndarray  # [groups, LEVELS] of the residuals, in units of each cell's spread
    deviations: np.ndarray  # [groups] their root mean square
    point_masses: np.ndarray  # [P] very common values, such as an income of zero, which a draw should hit exactly
    point_shares: np.ndarray  # [groups, P]
    posterior: Posterior
    cells: int  # that the quantiles rest on

    @classmethod
    def fit(
        cls, guesses: Guesses, truth: np.ndarray, seen: tuple[Guesses, np.ndarray] | None = None
    ) -> "NumberResiduals":
        """`seen` adds the guesses and truth of training cells. Their residuals are too small to enter the quantiles."""
        count = int(np.clip(len(truth) // MIN_GROUP_CELLS, 1, MAX_GROUPS))
        starts = np.unique(np.quantile(guesses.values, np.arange(count) / count, method="lower"))[1:]
        is_validation = np.arange(len(truth) + (0 if seen is None else len(seen[1]))) < len(truth)
        if seen is not None:
            guesses, truth = Guesses.join([guesses, seen[0]]), np.r_[truth, seen[1]]
        groups, residuals = np.searchsorted(starts, guesses.values, "right"), _residuals(guesses, truth)
        point_masses = _point_masses(truth)
        on_mass = truth[:, None] == point_masses  # [cells, P]
        pooled = _quantiles(residuals[is_validation & ~on_mass.any(1)])
        quantiles, deviations, shares = [], np.empty(len(starts) + 1), []
        for group in range(len(deviations)):
            checked = (groups == group) & is_validation
            ordinary = residuals[checked & ~on_mass.any(1)]
            own_share = len(ordinary) / (len(ordinary) + POOLED_CELLS)
            quantiles.append(own_share * _quantiles(ordinary) + (1 - own_share) * pooled)
            deviations[group] = np.sqrt(np.mean(residuals[checked] ** 2)) + np.finfo(np.float32).tiny
            shares.append(on_mass[groups == group].mean(0))
        standardized = (residuals / deviations[groups]).clip(-MAX_STANDARD_DEVIATIONS, MAX_STANDARD_DEVIATIONS)
        posterior = Posterior.fit(_number_design(guesses), standardized[:, None], np.ones(1))
        return cls(
            starts, np.array(quantiles), deviations, point_masses, np.array(shares), posterior, int(is_validation.sum())
        )

    def estimate(self, guesses: Guesses) -> NumberEstimate:
        """On the scale of the guesses. A guess of NaN abstains."""
        return NumberEstimate(guesses.values, lambda key: self._histogram(guesses, key))

    def _histogram(self, guesses: Guesses, key: np.ndarray | None) -> Histogram:
        groups = np.searchsorted(self.group_starts, guesses.values, "right")
        residuals = self.quantiles[groups]  # [cells, LEVELS]
        if key is not None:
            residuals = residuals * np.exp(
                normal(mix(key), (1,)) / np.sqrt(2 * self.cells)
            )  # their size is uncertain too
            residuals = residuals + self.deviations[groups, None] * self.posterior.shifts(_number_design(guesses), key)
        edges = guesses.values[:, None] + residuals * (1 if guesses.spreads is None else guesses.spreads[:, None])
        if not len(self.point_masses):
            return Histogram(edges[:, :-1], edges[:, 1:], np.diff(LEVELS)[None])
        shares = self.point_shares[groups]
        points = np.broadcast_to(self.point_masses, shares.shape)
        rest = np.diff(LEVELS) * (1 - shares.sum(1, keepdims=True)).clip(min=0)
        mixed = Histogram(
            np.hstack([edges[:, :-1], points]), np.hstack([edges[:, 1:], points]), np.hstack([rest, shares])
        )
        order = mixed.centers.argsort(1, kind="stable")
        return Histogram(*(np.take_along_axis(part, order, 1) for part in mixed))


def _residuals(guesses: Guesses, truth: np.ndarray) -> np.ndarray:
    return (truth - guesses.values) / (1 if guesses.spreads is None else guesses.spreads)


def _quantiles(residuals: np.ndarray) -> np.ndarray:
    """Weibull's positions give a new cell, not one of these, the stated chance of falling below a quantile."""
    return np.asarray(np.quantile(residuals if len(residuals) else np.zeros(1), LEVELS, method="weibull"))


def _point_masses(truth: np.ndarray) -> np.ndarray:
    """None in a column of few values, such as a rating, where every value is common and its grid keeps draws on them."""
    values, counts = np.unique(truth, return_counts=True)
    common = values[(counts >= MIN_POINT_MASS_SHARE * len(truth)) & (counts >= 10)]
    return common[: MAX_POINT_MASSES if len(values) > 3 * len(common) else 0]


def _number_design(guesses: Guesses) -> np.ndarray:
    return weakly_shrunk(np.column_stack([guesses.values, guesses.numbers]))


def fit_sharpness(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The power of the probabilities [cells, classes] that makes the true classes likeliest."""
    true = np.log(probabilities[np.arange(len(truth)), truth].clip(min=1e-9)).sum()
    likelihoods = [power * true - np.log((probabilities ** float(power)).sum(-1)).sum() for power in SHARPNESSES]
    return float(SHARPNESSES[np.argmax(likelihoods - SHARPNESS_PRIOR * np.log(SHARPNESSES) ** 2)])


def sharpened(probabilities: np.ndarray, sharpness: float) -> np.ndarray:
    powers = probabilities**sharpness
    return np.asarray(powers / powers.sum(-1, keepdims=True))


class LabelResiduals(Stored):
    sharpness: float
    posterior: Posterior

    @classmethod
    def fit(
        cls, guesses: Guesses, truth: np.ndarray, seen: tuple[Guesses, np.ndarray] | None = None
    ) -> "LabelResiduals":
        """As for numbers, with the truth as indexes of labels."""
        sharpness = fit_sharpness(guesses.values, truth)
        if seen is not None:
            guesses, truth = Guesses.join([guesses, seen[0]]), np.r_[truth, seen[1]]
        probabilities = sharpened(guesses.values, sharpness)
        residuals = label_residuals(probabilities, truth)
        return cls(sharpness, Posterior.fit(weakly_shrunk(guesses.numbers), residuals, probabilities.mean(0)))

    def estimate(self, guesses: Guesses) -> LabelEstimate:
        probabilities = sharpened(guesses.values, self.sharpness)

        def distribute(key: np.ndarray | None) -> np.ndarray:
            if key is None:
                return probabilities
            return sharpened(probabilities * np.exp(self.posterior.shifts(weakly_shrunk(guesses.numbers), key)), 1)

        return LabelEstimate(probabilities, distribute)
