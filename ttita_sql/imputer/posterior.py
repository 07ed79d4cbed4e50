"""The uncertainty of the weights, which draws need for valid standard errors.

Each head is a regression on the encoder's vector, so it has a Laplace posterior. Every draw takes its own sample
of that posterior and tilts all its predictions by it.
"""

import numpy as np
import torch

from ..columns.category import CategoryCodec
from ..columns.hashing import mix, uniform
from ..columns.number import NumberCodec
from .predicting import Prediction

PRIOR_PRECISION = 50.0


def with_intercept(vectors: np.ndarray) -> np.ndarray:
    return np.column_stack([vectors, np.full(len(vectors), 4.0)])


def fit_posterior(vectors: np.ndarray, known_rows: int) -> torch.Tensor:
    """Eigenvalues, then eigenvectors, of the Gram matrix of all known rows, estimated from some: [1 + D', D']."""
    design = with_intercept(vectors)
    values, basis = np.linalg.eigh(design.T @ design * (known_rows / len(design)))
    return torch.from_numpy(np.vstack([values.clip(min=0), basis]).astype(np.float32))


def normal(key: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    radius, angle = uniform(mix(key, np.arange(2 * shape[0] * shape[1]))).reshape(2, *shape)
    return np.asarray(np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle))


def sample_weights(posterior: torch.Tensor, codec: NumberCodec | CategoryCodec, key: np.ndarray) -> np.ndarray:
    """One draw's change to a head: [D', 1] for a number's mean, or [D', labels] for a category's logits."""
    values, basis = posterior[0].numpy(), posterior[1:].numpy()
    if isinstance(codec, NumberCodec):
        information = np.ones(1)
    else:
        shares = np.array(codec.counts) / sum(codec.counts)
        information = shares  # the multinomial's, in its Poisson form
    precision = values[:, None] * information + PRIOR_PRECISION
    return np.asarray(basis @ (normal(key, precision.shape) / np.sqrt(precision)))


def tilt(prediction: Prediction, codec: NumberCodec | CategoryCodec, weights: np.ndarray) -> np.ndarray:
    """The probabilities under one draw's weights. A number's mean moves, and its point masses stay where they are."""
    shift = with_intercept(prediction.vectors) @ weights
    if isinstance(codec, NumberCodec):
        deviations = np.array(codec.centers) - (prediction.probabilities @ codec.centers)[:, None]
        spread = np.sqrt((prediction.probabilities * deviations**2).sum(-1, keepdims=True))
        shift = shift * (deviations / (spread + 1e-6)).clip(-5, 5)
    tilted = prediction.probabilities * np.exp(shift)
    return np.asarray(tilted / tilted.sum(-1, keepdims=True))
