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
DENSE_ROW_TOKENS = 4  # what a row costs the dense encoder
TILE = 32  # rows. Batches are padded to a multiple of this.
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
    if cells.layout.is_dense:
        return DENSE_ROW_TOKENS + len(cells.layout.columns) // 8
    panel = cells.layout.panel
    return len(cells.layout.columns) + int(cells.words.read_limits.sum()) // 2 + (panel.waves if panel else 0)


def by_length(cells: Cells, rows: np.ndarray, visible: np.ndarray, size: int, few_rows: float) -> list[np.ndarray]:
    """Batches of at most this size. Up to `few_rows` are not halved, as two threads would only wait for each other."""
    order = np.argsort(cells.words.read_lengths(rows, visible).sum(1), kind="stable")
    count = -(-len(rows) // size)
    if len(rows) > max(few_rows, count):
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
        padded = np.resize(places, round_up(len(places), TILE))
        predictions = []
        with torch.inference_mode():
            vectors = network(cells.batch(rows[padded], visible[padded], asked[padded])).vectors
            wanted = cells.asked(asked[padded] & (np.arange(len(padded)) < len(places))[:, None], TILE)
            for head in network.cell_heads:
                counts = asked[places][:, head.column_list].sum(0)
                if not counts.any():
                    continue
                by_column = head.own_vectors(vectors, wanted.rows[head.columns])
                parts = (*head(by_column), by_column)
                probabilities, head_means, head_vectors = (part.cpu().numpy() for part in parts)
                for slot in np.flatnonzero(counts):
                    column, hits = head.column_list[slot], slice(counts[slot])
                    own = probabilities[slot, hits, : head.class_counts[slot]]
                    own_places = places[asked[places, column]]
                    predictions.append(
                        Prediction(column, own_places, own, head_means[slot, hits], head_vectors[slot, hits])
                    )
        return predictions

    return run_batches(predict, by_length(cells, rows, visible, size, size / 4), cells.device)
