"""Runs the network on chosen rows, in batches sized to the device."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from .cells import Cells
from .devices import batch_scale
from .network.model import Network
from .network.shapes import round_up
from .workers import run_batches

BATCH_TOKENS = 8_192
BATCH_PROBABILITIES = 2**22


class Prediction(NamedTuple):
    """A batch's predictions for one number or category."""

    column: int
    places: np.ndarray  # in the rows that were asked for
    probabilities: np.ndarray  # [places, classes]
    means: np.ndarray
    vectors: np.ndarray  # [places, D]


def row_tokens(cells: Cells) -> int:
    """About how many tokens the encoder sees for one row."""
    panel = cells.layout.panel
    return len(cells.layout.columns) + int(cells.words.read_limits.sum()) // 2 + (panel.waves if panel else 0)


def by_length(cells: Cells, rows: np.ndarray, visible: np.ndarray, size: int) -> list[np.ndarray]:
    order = np.argsort(cells.words.read_lengths(rows, visible).sum(1), kind="stable")
    count = -(-len(rows) // size)
    if len(rows) > size / 4 >= 1:
        count += count % 2  # an even number keeps two cores busy to the end
    return np.array_split(order, count) if count else []


def predict_cells(
    network: Network, cells: Cells, rows: np.ndarray, visible: np.ndarray, asked: np.ndarray
) -> Iterator[list[Prediction]]:
    """`visible` and `asked` are [rows, C]. Always in float32, since these fills are numbers that users compare."""
    classes = sum(head.prior.numel() for head in network.cell_heads)
    size = max(32, min(BATCH_TOKENS // row_tokens(cells), BATCH_PROBABILITIES // max(1, classes))) * batch_scale(
        cells.device
    )

    def predict(places: np.ndarray) -> list[Prediction]:
        # Matrix kernels treat a ragged last tile differently, which would tie a row's last digits to its batch.
        padded = np.resize(places, round_up(len(places), 32))
        predictions = []
        with torch.inference_mode():
            vectors = network(cells.batch(rows[padded], visible[padded], asked[padded])).vectors
            for head in network.cell_heads:
                wanted = asked[places][:, head.column_list]
                if not wanted.any():
                    continue
                by_column = vectors.transpose(0, 1).index_select(0, head.columns)
                parts = (*head(by_column), by_column)
                probabilities, head_means, head_vectors = (part.cpu().numpy() for part in parts)
                for slot in np.flatnonzero(wanted.any(0)):
                    column, hits = head.column_list[slot], np.flatnonzero(wanted[:, slot])
                    own = probabilities[slot, hits, : head.class_counts[slot]]
                    predictions.append(
                        Prediction(column, places[hits], own, head_means[slot, hits], head_vectors[slot, hits])
                    )
        return predictions

    return run_batches(predict, by_length(cells, rows, visible, size), cells.device)
