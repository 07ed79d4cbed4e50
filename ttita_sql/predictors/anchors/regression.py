"""The linear parts of an offset's model: its first estimate, and the error that it can expect."""

import numpy as np

from ...stored import Stored

HUBER_SPREADS = 2.0  # a residual beyond this many spreads counts by its size, not its square
WILD_SPREADS = 8.0
FEWEST_CASES = 15  # of a situation, to fit its slopes
SPREAD_PENALTY = 3.0
MOST_LOG_SPREAD = 7.0


class Slopes(Stored):
    """A robust ridge regression for each situation."""

    limits: np.ndarray  # [features] that training reached, in either direction
    weights: np.ndarray  # [situations, 1 + features]

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        situations: np.ndarray,
        count: int,
        truth: np.ndarray,
        scales: np.ndarray,
        penalties: list[float],
    ) -> list["Slopes"]:
        """One for each of the penalties, which count as so many cases that show no relation."""
        limits = np.abs(np.nan_to_num(features)).max(0)
        design, wanted = _with_intercept(features) / scales[:, None], truth / scales
        sizes = np.abs(design).mean(0) + 1e-30
        design = design / sizes
        # Cases with wild features would set the slopes alone.
        calm = 1 / (np.sqrt((design**2).mean(1)) / WILD_SPREADS).clip(min=1) ** 2
        weights = np.zeros((len(penalties), count, design.shape[1]))
        for situation in np.flatnonzero(np.bincount(situations) >= FEWEST_CASES):
            own = situations == situation
            weights[:, situation] = _robust_ridge(design[own], wanted[own], calm[own], penalties)
        return [cls(limits, each / sizes) for each in weights]

    def predict(self, features: np.ndarray, situations: np.ndarray) -> np.ndarray:
        design = _with_intercept(features.clip(-self.limits, self.limits))
        return np.asarray((design * self.weights[situations]).sum(1))


def huber_loss(residuals: np.ndarray) -> float:
    sizes = np.abs(residuals)
    return float(np.nansum(np.where(sizes < HUBER_SPREADS, sizes**2, HUBER_SPREADS * (2 * sizes - HUBER_SPREADS))))


def _robust_ridge(design: np.ndarray, wanted: np.ndarray, trust: np.ndarray, penalties: list[float]) -> np.ndarray:
    """[penalties, features] by Huber's loss, with the cases' weights found under the middle penalty."""
    identity, residuals = np.eye(design.shape[1]), wanted - np.median(wanted)
    for _ in range(4):
        limit = HUBER_SPREADS * np.abs(residuals).mean() + 1e-30
        weighted = design.T * (trust * limit / np.abs(residuals).clip(min=limit))
        gram, moments = weighted @ design, weighted @ wanted
        residuals = wanted - design @ np.linalg.solve(gram + penalties[len(penalties) // 2] * identity, moments)
    return np.array([np.linalg.solve(gram + penalty * identity, moments) for penalty in penalties])


class Spread(Stored):
    """The mean size of a residual, whose logarithm is linear in the doubts: a gamma regression."""

    ranges: np.ndarray  # [3, doubts] low, middle and high
    weights: np.ndarray  # [1 + doubts]

    @classmethod
    def fit(cls, doubts: np.ndarray, residuals: np.ndarray) -> "Spread":
        doubts, residuals = doubts[~np.isnan(residuals)], residuals[~np.isnan(residuals)]
        ranges = np.column_stack([_range(doubt) for doubt in doubts.T])
        design, sizes = _with_intercept(_standardized(doubts, ranges)), np.abs(residuals)
        sizes = sizes + sizes.mean() / 100 + 1e-12  # so that a few exact hits make no spread of almost zero
        penalty = np.diag(np.r_[1e-9, np.full(doubts.shape[1], SPREAD_PENALTY)])
        inverse = np.linalg.inv(design.T @ design + penalty)
        weights = inverse @ (design.T @ np.log(sizes))
        for _ in range(6):
            ratios = (sizes / np.exp(design @ weights)).clip(max=WILD_SPREADS)
            weights = weights + inverse @ (design.T @ (ratios - 1) / ratios.mean() - penalty @ weights)
        return cls(ranges, weights)

    def predict(self, doubts: np.ndarray) -> np.ndarray:
        logarithms = (_standardized(doubts, self.ranges) * self.weights[1:]).sum(1)
        return np.asarray(np.exp(self.weights[0] + logarithms.clip(-MOST_LOG_SPREAD, MOST_LOG_SPREAD)))


def _range(values: np.ndarray) -> np.ndarray:
    known = values[~np.isnan(values)]
    return np.array([known.min(), known.mean(), known.max()]) if len(known) else np.zeros(3)


def _standardized(doubts: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    low, middle, high = ranges
    return np.nan_to_num(3 * (doubts.clip(low, high) - middle) / np.where(high > low, high - low, 1))


def _with_intercept(features: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(features)), np.nan_to_num(features)])
