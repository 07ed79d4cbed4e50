"""Labels as the indicator columns that regressions and squared errors work on."""

import numpy as np


def one_hot(labels: np.ndarray, count: int) -> np.ndarray:
    """Label numbers [rows] as booleans [rows, count]. A label outside the first `count` gives a row of False."""
    return np.asarray(labels[:, None] == np.arange(count))
