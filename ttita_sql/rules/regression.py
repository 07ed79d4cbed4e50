"""Finds the few features of which another is a linear combination, in spite of gaps and a little dirt."""

from typing import NamedTuple

import numpy as np

MOST_TERMS = 24
SPARE_ROWS = 8  # beyond one for each term
FREE_STEPS = 2  # a ratio or a difference may show nothing until both its terms are in
LEAST_SURPRISE = 5.0  # in nats, of a term's fit under chance
LEAST_STEP_SHARE = 0.02  # of the remaining variance, that a term must explain to be tried
LEAST_FINAL_SHARE = 0.3  # and to be kept: in an exact formula, leaving any term out multiplies the residuals
TRIMMING_BELOW = 0.7  # the unexplained share of variance from which the worst rows count as dirt
TAIL_SHARE = 0.05
LEAST_KEPT_SPREAD = 0.2  # trimming must leave this much of the result's spread, or a rare flag would lose all its ones
USUAL_SHARE = 0.85
OUTLIER_DISTANCE = 2.5  # times the residual that the usual share of rows stay below
EXACT = 1e-11  # residuals below this share of the result's spread are the noise of floats


class Fit(NamedTuple):
    terms: list[int]  # places among the features
    coefficients: np.ndarray
    errors: np.ndarray  # the standard error of each coefficient
    residuals: np.ndarray  # NaN for a row with a gap
    inliers: np.ndarray
    basis: np.ndarray  # [inliers, 1 + terms], orthonormal


def are_far_out(values: np.ndarray) -> np.ndarray:
    """The cells of [rows, features] that would decide a fit by themselves, such as slipped decimal points."""
    ordered, last = np.sort(values, axis=0), np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)
    ends = np.rint([TAIL_SHARE * last, (1 - TAIL_SHARE) * last]).astype(np.int64)
    low, high = np.take_along_axis(ordered, ends, axis=0)
    return (high > low) & ((values > high + (high - low)) | (values < low - (high - low)))


def least_squares(result: np.ndarray, features: np.ndarray, terms: list[int], inliers: np.ndarray) -> Fit:
    """With an intercept. `features` is [rows, features]."""
    chosen = features[:, terms]
    inliers = inliers & ~np.isnan(chosen).any(axis=1) & ~np.isnan(result)
    centered, offsets = chosen - chosen[inliers].mean(axis=0), result - result[inliers].mean()
    lengths = np.linalg.norm(centered[inliers], axis=0)
    lengths[lengths == 0] = 1
    left, singular, right = np.linalg.svd(centered[inliers] / lengths, full_matrices=False)
    inverse = right.T / np.maximum(singular, EXACT) / lengths[:, None]  # [terms, terms]
    coefficients = inverse @ (left.T @ offsets[inliers])
    residuals = offsets - centered @ coefficients
    variance = np.sum(residuals[inliers] ** 2) / max(1, inliers.sum() - len(terms) - 1)
    deviation = max(np.sqrt(variance), EXACT * np.std(offsets[inliers]))
    basis = np.column_stack([np.full(len(left), len(left) ** -0.5), left])
    return Fit(terms, coefficients, deviation * np.linalg.norm(inverse, axis=1), residuals, inliers, basis)


def trimmed(result: np.ndarray, features: np.ndarray, fit: Fit, rounds: int) -> Fit:
    """Fitted again without the rows that are far worse than most."""
    for _ in range(rounds):
        distances = np.abs(fit.residuals)
        known = np.sort(distances[~np.isnan(distances)])
        if len(known) < len(fit.terms) + SPARE_ROWS:
            break
        usual = known[int(USUAL_SHARE * len(known))]
        inliers = distances <= OUTLIER_DISTANCE * usual + EXACT * np.std(result[fit.inliers])
        if np.array_equal(inliers, fit.inliers) or np.std(result[inliers]) < LEAST_KEPT_SPREAD * np.nanstd(
            result[fit.inliers]
        ):
            break
        fit = least_squares(result, features, fit.terms, inliers)
    return fit


@np.errstate(all="ignore")
def stepwise(result: np.ndarray, features: np.ndarray) -> list[Fit]:
    """The fit after each step of adding the best term. `result` has no gaps, and all columns are standardized."""
    every_row = np.ones(len(result), bool)
    fits = [least_squares(result, features, [], every_row)]
    while len(fits) <= MOST_TERMS and _unexplained(fits[-1]) > EXACT**2:
        shares, counts = _explained_shares(features, fits[-1])
        surprises = -counts / 2 * np.log1p(-shares)
        best = int(surprises.argmax())
        is_telling = surprises[best] >= min(LEAST_SURPRISE, counts[best] / 12) and shares[best] >= LEAST_STEP_SHARE
        if surprises[best] == 0 or not (is_telling or len(fits) <= FREE_STEPS):
            break
        fit = least_squares(result, features, [*fits[-1].terms, best], every_row)
        fits.append(trimmed(result, features, fit, rounds=3) if _unexplained(fit) < TRIMMING_BELOW else fit)
    return fits


def _unexplained(fit: Fit) -> float:
    return float(np.mean(fit.residuals[fit.inliers] ** 2))


def _explained_shares(features: np.ndarray, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """The share of the residuals' variance that each feature would explain in the rows that have it, and their count."""
    basis, residuals = fit.basis, fit.residuals[fit.inliers]
    width = basis.shape[1]
    is_known = ~np.isnan(features[fit.inliers])
    known, values = is_known.astype(np.float64).T, np.where(is_known, features[fit.inliers], 0).T  # [features, rows]
    grams = known @ (basis[:, :, None] * basis[:, None, :]).reshape(len(basis), -1)
    grams = grams.reshape(-1, width, width) + 1e-12 * np.eye(width)
    overlaps = np.stack([values @ basis, known @ (basis * residuals[:, None])], axis=2)  # [features, width, 2]
    within_basis = overlaps.transpose(0, 2, 1) @ np.linalg.solve(grams, overlaps)  # [features, 2, 2]

    squares = np.sum(values**2, axis=1)
    own_variance = squares - within_basis[:, 0, 0]
    residual_variance = known @ residuals**2 - within_basis[:, 1, 1]
    shares = (values @ residuals - within_basis[:, 0, 1]) ** 2 / (own_variance * residual_variance)
    counts = known.sum(axis=1)
    is_usable = (own_variance > 1e-10 * squares) & (counts >= width + SPARE_ROWS) & np.isfinite(shares)
    return np.where(is_usable, shares.clip(0, 1 - 1e-15), 0), counts - width


def with_rare_terms(result: np.ndarray, features: np.ndarray, is_zero: np.ndarray, fit: Fit) -> Fit:
    """Also with the features that are zero wherever the fit holds: a toll that few pay is trimmed like dirt."""
    is_nonzero = ~is_zero & ~np.isnan(features)
    outliers = ~fit.inliers & ~np.isnan(fit.residuals)
    inside, outside = is_nonzero[fit.inliers].sum(axis=0), is_nonzero[outliers].sum(axis=0)
    rare = [int(place) for place in np.flatnonzero((outside >= 2) & (inside <= outside / 4)) if place not in fit.terms]
    terms = [*fit.terms, *rare][:MOST_TERMS]
    rows = (fit.inliers | is_nonzero[:, rare].any(axis=1)) & ~np.isnan(features[:, terms]).any(axis=1)
    if not rare or rows.sum() < len(terms) + SPARE_ROWS:
        return fit
    return least_squares(result, features, terms, rows)


def pruned(result: np.ndarray, features: np.ndarray, fit: Fit) -> Fit:
    """Without the terms that hardly matter, the weakest first."""
    while fit.terms:
        squared_scores = (fit.coefficients / fit.errors) ** 2
        shares = squared_scores / (squared_scores + fit.inliers.sum() - len(fit.terms) - 1)
        if not shares.min() < LEAST_FINAL_SHARE:
            break
        weakest = fit.terms[int(shares.argmin())]
        fit = least_squares(result, features, [term for term in fit.terms if term != weakest], fit.inliers)
    return fit
