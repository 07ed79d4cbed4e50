"""The transformer as a predictor. PyTorch is imported only once it trains or predicts."""

from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from msgspec import field

from ...steps import Steps
from ..base import Predictor, Query, Task
from ..estimates import Estimate
from ..posterior import Posterior
from .layout import Layout
from .network.shapes import Architecture
from .recipe import asks_for_transformer

if TYPE_CHECKING:
    import torch

    from .network.model import Network

# In a smaller table without text, a network did not improve the other predictors' blend by enough to wait for it.
MIN_ROWS = 1_200
MAX_DENSE_COLUMNS = 200  # the autoencoder's first layer grows with them, where the transformer shares its weights
MIN_ROWS_WITH_TEXT = 400  # with fewer, the cheap predictors do better, as they can then be cross-validated


class Transformer(Predictor):
    is_dense: ClassVar[bool] = False
    layout: Layout
    architecture: Architecture
    joint: bool  # targets are inputs for each other
    weights: dict[str, np.ndarray]
    steps: int = 0  # that the training took before `finish`
    # The rest is by target. First, the power of the predicted probabilities that fitted the validation rows best.
    sharpness: dict[str, float] = field(default_factory=dict)
    # Logistic weights for a text's confidence: first when it is chosen among candidates, then when it is greedy.
    text_confidence: dict[str, list[list[float]]] = field(default_factory=dict)
    posteriors: dict[str, Posterior] = field(default_factory=dict)

    @classmethod
    def suits(cls, task: Task, target: str) -> bool:
        if asks_for_transformer(task.options) or task.columns[target].kind == "text" or task.options.effort == "best":
            return True
        if _has_text(task):
            return len(task.table) >= MIN_ROWS_WITH_TEXT
        return _is_worth_a_network(task) and not Autoencoder.suits(task, target)

    @classmethod
    def fit(cls, task: Task) -> Steps[Self]:
        from .training import train
        from .workers import exclusively

        return exclusively(train(cls, task), task.options.device)

    def finish(self, task: Task) -> Steps[Self]:
        from .training import finish_training
        from .workers import exclusively

        return exclusively(finish_training(self, task), task.options.device)

    def predict(self, query: Query) -> Steps[dict[str, Estimate]]:
        from .estimating import estimate_cells
        from .workers import exclusively

        return exclusively(estimate_cells(self, query), query.device)

    @property
    def quoted_keys(self) -> list[str]:
        return [column.name for column in self.layout.columns]

    @cached_property
    def networks(self) -> dict["torch.device", "Network"]:
        """The network on each device where it has run."""
        return {}


class Autoencoder(Transformer):
    """The same heads and training on a dense encoder, for rows that have neither words nor waves to attend to."""

    is_dense = True

    @classmethod
    def suits(cls, task: Task, target: str) -> bool:
        is_panel = task.series is not None and task.series.declared
        needs_attention = _has_text(task) or is_panel or len(task.columns) > MAX_DENSE_COLUMNS
        return _is_worth_a_network(task) and not needs_attention and not asks_for_transformer(task.options)


def _has_text(task: Task) -> bool:
    return any(column.kind == "text" for column in task.columns.values())


def _is_worth_a_network(task: Task) -> bool:
    return task.options.effort != "fast" and len(task.table) >= MIN_ROWS
