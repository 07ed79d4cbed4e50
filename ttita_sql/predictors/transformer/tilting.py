"""How a draw's sample of the posterior changes the network's probabilities.

The posterior's inputs are the encoder's vector and the row's numbers.
"""

import numpy as np

from ..posterior import MAX_STANDARD_DEVIATIONS, Posterior, label_residuals, weakly_shrunk
from .category import CategoryCodec
from .cells import Cells
from .number import NumberCodec

MAX_NUMBERS = 64  # each target stores a square of its inputs, so a wider table makes do with the vector
# A softmax never reaches zero. A class that the row makes this much rarer than usual is almost always impossible.
RULED_OUT = 0.04


def design_matrix(cells: Cells, rows: np.ndarray, visible: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    numbers = [i for i, column in enumerate(cells.layout.columns) if isinstance(column.codec, NumberCodec)]
    numbers = numbers if len(numbers) <= MAX_NUMBERS else []
    values = cells.standardized(numbers)[rows] * visible[:, numbers]
    return np.column_stack([vectors, weakly_shrunk(values)])


def deviations(probabilities: np.ndarray, codec: NumberCodec) -> np.ndarray:
    """Each bin's distance from the row's mean, in the row's standard deviations: [rows, bins]."""
    distances = np.array(codec.centers) - (probabilities @ codec.centers)[:, None]
    spread = np.sqrt((probabilities * distances**2).sum(-1, keepdims=True))
    return (distances / (spread + 1e-6)).clip(-MAX_STANDARD_DEVIATIONS, MAX_STANDARD_DEVIATIONS)


def fit_posterior(
    design: np.ndarray, probabilities: np.ndarray, classes: np.ndarray, codec: NumberCodec | CategoryCodec
) -> Posterior:
    if isinstance(codec, CategoryCodec):
        return Posterior.fit(design, label_residuals(probabilities, classes), np.array(codec.shares))
    standardized = deviations(probabilities, codec)
    residuals = standardized[np.arange(len(classes)), classes] - (standardized * probabilities).sum(-1)
    return Posterior.fit(design, residuals[:, None], np.ones(1))


def tilt(probabilities: np.ndarray, shifts: np.ndarray, codec: NumberCodec | CategoryCodec) -> np.ndarray:
    """The probabilities under one draw's weights. A number's mean moves, and its point masses stay where they are."""
    probabilities = probabilities * (probabilities / codec.shares / RULED_OUT).clip(max=1) ** 2
    probabilities /= probabilities.sum(-1, keepdims=True)
    tilted = probabilities * np.exp(
        shifts * deviations(probabilities, codec) if isinstance(codec, NumberCodec) else shifts
    )
    return tilted / tilted.sum(-1, keepdims=True)
