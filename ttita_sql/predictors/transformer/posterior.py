"""The uncertainty of the weights, which draws need for valid standard errors.

A Bayesian linear model sits on each head. Its inputs are the encoder's vector and the row's numbers.
Its mean undoes the shrinkage that early stopping leaves, which would bias means and slopes.
Every draw takes its own sample of that model and tilts all its predictions by it.
"""

import numpy as np
import torch

from ...table.hashing import mix, uniform
from .category import CategoryCodec
from .cells import Cells
from .number import NumberCodec

PRIOR_PRECISION = 20.0
MAX_CORRECTED_LABELS = 128
MAX_NUMBERS = 64  # each target stores a square of its inputs, so a wider table makes do with the vector
RULED_OUT = 0.04
MAX_SHIFT = 1.0  # for a row unlike any in the fit, where more would make absurd values likely
WEAK_PRIOR = 3.0  # scales the intercept and the numbers up, so that the prior hardly shrinks their weights


def design_matrix(cells: Cells, rows: np.ndarray, visible: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    numbers = [i for i, column in enumerate(cells.layout.columns) if isinstance(column.codec, NumberCodec)]
    numbers = numbers if len(numbers) <= MAX_NUMBERS else []
    values = cells.features[rows][:, [cells.feature_starts[i] for i in numbers]].clip(-4, 4) * visible[:, numbers]
    return np.column_stack([vectors, WEAK_PRIOR * values, np.full(len(rows), WEAK_PRIOR)])  # [rows, D']


def information(codec: NumberCodec | CategoryCodec) -> np.ndarray:
    """What one row tells of a number's standardized mean, or of each label's logit."""
    return np.ones(1) if isinstance(codec, NumberCodec) else np.array(codec.counts) / sum(codec.counts)


def deviations(probabilities: np.ndarray, codec: NumberCodec) -> np.ndarray:
    """Each bin's distance from the row's mean, in the row's standard deviations: [rows, bins]."""
    distances = np.array(codec.centers) - (probabilities @ codec.centers)[:, None]
    spread = np.sqrt((probabilities * distances**2).sum(-1, keepdims=True))
    return (distances / (spread + 1e-6)).clip(-4, 4)


def fit_posterior(
    design: np.ndarray, probabilities: np.ndarray, classes: np.ndarray, codec: NumberCodec | CategoryCodec
) -> torch.Tensor:
    """Stacked in rows: the eigenvalues of the design's Gram matrix, its eigenvectors, and the mean in that basis."""
    values, basis = np.linalg.eigh(design.T @ design)
    values = values.clip(min=0)
    if isinstance(codec, NumberCodec):
        standardized = deviations(probabilities, codec)
        residuals = (standardized[np.arange(len(classes)), classes] - (standardized * probabilities).sum(-1))[:, None]
    else:
        residuals = (classes[:, None] == np.arange(probabilities.shape[1])[:MAX_CORRECTED_LABELS]) - probabilities[
            :, :MAX_CORRECTED_LABELS
        ]
    precision = values[:, None] * information(codec)[: residuals.shape[1]] + PRIOR_PRECISION
    mean = basis.T @ (design.T @ residuals) / precision  # one Newton step from no change
    return torch.from_numpy(np.vstack([values, basis, mean.T]).astype(np.float32))


def normal(key: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    radius, angle = uniform(mix(key, np.arange(2 * np.prod(shape)))).reshape(2, *shape)
    return np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)


def sample_weights(posterior: torch.Tensor, codec: NumberCodec | CategoryCodec, key: np.ndarray) -> np.ndarray:
    """One draw's change to a head: [D', 1] for a number's mean, or [D', labels] for a category's logits."""
    (values,), basis, mean = np.split(posterior.numpy(), [1, 1 + posterior.shape[1]])
    precision = values[:, None] * information(codec) + PRIOR_PRECISION
    weights = normal(key, precision.shape) / np.sqrt(precision)
    weights[:, : len(mean)] += mean.T
    return basis @ weights


def tilt(probabilities: np.ndarray, shift: np.ndarray, codec: NumberCodec | CategoryCodec) -> np.ndarray:
    """The probabilities under one draw's weights. A number's mean moves, and its point masses stay where they are."""
    # A softmax never reaches zero. What the row makes far rarer than usual is almost always impossible.
    usual = codec.shares if isinstance(codec, NumberCodec) else information(codec)
    probabilities = probabilities * (probabilities / usual / RULED_OUT).clip(max=1) ** 2
    probabilities /= probabilities.sum(-1, keepdims=True)
    shift = shift.clip(-MAX_SHIFT, MAX_SHIFT)
    tilted = probabilities * np.exp(
        shift * deviations(probabilities, codec) if isinstance(codec, NumberCodec) else shift
    )
    return tilted / tilted.sum(-1, keepdims=True)
