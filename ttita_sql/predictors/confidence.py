"""Turns signals of how sure a predictor is into the chance that a fill is right."""

import numpy as np

SIGNAL_PRIOR, INTERCEPT_PRIOR = 8.0, 1.0  # precisions, which matter below about a hundred cells
NEWTON_STEPS = 30
MAX_STEP = 0.5


def log_odds(probabilities: np.ndarray, margin: float = 1e-4) -> np.ndarray:
    clipped = probabilities.astype(np.float64).clip(margin, 1 - margin)
    return np.asarray(np.log(clipped / (1 - clipped)))


def fit_confidence(signals: np.ndarray, outcomes: np.ndarray, cell_weight: float = 1) -> list[float]:
    """The weights of a logistic regression on signals [cells, S], with the intercept last.

    The first signal is the log-odds of the predictor's own confidence. With few cells the fit stays close to that.
    """
    design = np.column_stack([signals, np.ones(len(signals))])
    start = np.eye(design.shape[1])[0]
    prior, weights = np.diag([SIGNAL_PRIOR] * signals.shape[1] + [INTERCEPT_PRIOR]) / cell_weight, start.copy()
    for _ in range(NEWTON_STEPS):
        predicted = 1 / (1 + np.exp(-design @ weights))
        curvature = design.T @ (design * (predicted * (1 - predicted))[:, None]) + prior
        gradient = design.T @ (outcomes - predicted) - prior @ (weights - start)
        weights += np.linalg.solve(curvature, gradient).clip(-MAX_STEP, MAX_STEP)
    return weights.tolist()


def apply_confidence(weights: list[float], signals: np.ndarray) -> np.ndarray:
    return np.asarray(1 / (1 + np.exp(-(signals @ weights[:-1] + weights[-1]))))
