"""Runs the network on chosen rows, in batches sized to the device."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch

from ..columns.cells import Cells, round_up
from ..columns.hashing import mix
from ..columns.text import TextCodec
from ..columns.tokens import Tokens
from ..network.model import Network
from .decoding import Vocabulary, Writer
from .devices import batch_scale, decoding_precision
from .steps import Progress, Steps

BATCH_TOKENS = 8_192
BATCH_PROBABILITIES = 2**22
BATCH_CANDIDATES = 768
CACHE_TOKENS = 2**17
DRAW_FLOOR = 0.01


class Prediction(NamedTuple):
    """A batch's predictions for one number or category."""

    column: int
    places: np.ndarray  # in the rows that were asked for
    probabilities: np.ndarray  # [places, classes]
    means: np.ndarray
    vectors: np.ndarray  # [places, D]


def by_length(cells: Cells, rows: np.ndarray, visible: np.ndarray, size: int) -> list[np.ndarray]:
    order = np.argsort(cells.read_lengths(rows, visible).sum(1), kind="stable")
    return np.array_split(order, -(-len(rows) // size)) if len(rows) else []


def predict_cells(
    network: Network, cells: Cells, rows: np.ndarray, visible: np.ndarray, asked: np.ndarray
) -> Iterator[list[Prediction]]:
    """`visible` and `asked` are [rows, C]. Always in float32, since these fills are numbers that users compare."""
    layout = cells.layout
    tokens = len(layout.columns) + int(cells.read_limits.sum()) // 2 + (layout.panel.waves if layout.panel else 0)
    classes = sum(head.prior.numel() for head in network.cell_heads)
    size = max(16, min(BATCH_TOKENS // tokens, BATCH_PROBABILITIES // max(1, classes))) * batch_scale(cells.device)
    for places in by_length(cells, rows, visible, size):
        # Matrix kernels treat a ragged last tile differently, which would tie a row's last digits to its batch.
        padded = np.resize(places, round_up(len(places), 16))
        predictions = []
        with torch.inference_mode():
            vectors = network(cells.batch(rows[padded], visible[padded])).vectors
            for head in network.cell_heads:
                wanted = asked[places][:, head.column_list]
                if not wanted.any():
                    continue
                log_probabilities, means = head(vectors)
                parts = (log_probabilities.exp(), means, vectors[:, head.columns])
                probabilities, head_means, head_vectors = (part.cpu().numpy() for part in parts)
                for slot in np.flatnonzero(wanted.any(0)):
                    column, hits = head.column_list[slot], np.flatnonzero(wanted[:, slot])
                    own = probabilities[slot, hits, : head.class_counts[slot]]
                    predictions.append(
                        Prediction(column, places[hits], own, head_means[slot, hits], head_vectors[hits, slot])
                    )
        yield predictions


def candidate_floors(candidates: int, codec: TextCodec) -> np.ndarray:
    """From greedy to nearly free sampling. Long texts get fewer candidates, as their scores vary less."""
    count = min(candidates, max(candidates // 3, round(candidates * (30 / max(1, codec.mean_tokens)) ** 0.5)))
    return np.r_[1, np.geomspace(0.4, 0.01, count - 1)] if count > 1 else np.ones(1)


def write_texts(
    network: Network,
    cells: Cells,
    column: int,
    rows: np.ndarray,
    visible: np.ndarray,
    keys: np.ndarray,
    floors: np.ndarray,
) -> Steps[tuple[pa.Array, np.ndarray]]:
    """A text for each row, and its expected overlap with the true one. `floors` has one entry per candidate."""
    tokenizer, codec, device = cells.layout.tokenizer, cells.layout.columns[column].codec, cells.device
    assert tokenizer is not None and isinstance(codec, TextCodec) and network.decoder is not None
    vocabulary = Vocabulary.of(tokenizer, device)
    sequences = min(BATCH_CANDIDATES, CACHE_TOKENS // (codec.long_tokens + 16)) * batch_scale(device)
    size = max(
        1, min(sequences // len(floors), 4 * BATCH_TOKENS * batch_scale(device) // (16 + int(cells.read_limits.sum())))
    )
    batches = by_length(cells, rows, visible, size)
    flat, lengths, overlaps = [np.zeros(0, np.int64)], np.zeros(len(rows), np.int64), np.zeros(len(rows))
    for done, places in enumerate(batches):
        yield Progress("Writing", done / len(batches))
        with torch.inference_mode(), decoding_precision(device):
            batch = cells.batch(rows[places], visible[places])
            memory = network.decoder.remember(network(batch), batch.words, column)
            candidate_keys = cells.tensor(mix(keys[places, None], np.arange(len(floors))).view(np.int64))
            floor_tensor = cells.tensor(floors.astype(np.float32))
            written = Writer(
                network.decoder, network.token_vectors(), memory, candidate_keys, floor_tensor, vocabulary, codec
            ).write()
            tokens, overlaps[places] = written.tokens.cpu().numpy(), written.overlap.cpu().numpy()
        flat.append(tokens[tokens > 0])
        lengths[places] = (tokens > 0).sum(1)
    order = np.concatenate([np.zeros(0, np.int64), *batches])
    return tokenizer.decode(Tokens(np.concatenate(flat), lengths[order])).take(np.argsort(order)), overlaps
