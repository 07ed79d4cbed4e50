"""Runs the network on chosen rows, in batches sized to the device."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch

from ..columns.cells import Cells
from ..columns.hashing import mix
from ..columns.text import TextCodec
from ..columns.tokens import Tokens
from ..network.decoder import Memory
from ..network.model import Network
from ..network.shapes import Batch, round_up
from .decoding import GREEDY, Search, Vocabulary, Writer
from .devices import batch_scale, decoding_precision
from .steps import Progress, Steps
from .workers import run_batches

BATCH_TOKENS = 8_192
BATCH_PROBABILITIES = 2**22
BATCH_CANDIDATES = 2_048
SIGNALS = 6
CACHE_TOKENS = 2**17
ENCODED_TOKENS = 8_192
MEMORY_TOKENS = 2**16  # of the rows whose texts are written together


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
    return len(cells.layout.columns) + int(cells.read_limits.sum()) // 2 + (panel.waves if panel else 0)


def by_length(cells: Cells, rows: np.ndarray, visible: np.ndarray, size: int) -> list[np.ndarray]:
    order = np.argsort(cells.read_lengths(rows, visible).sum(1), kind="stable")
    count = -(-len(rows) // size)
    # An even number keeps two cores busy to the end.
    return np.array_split(order, count + count % 2 if len(rows) > size / 4 >= 1 else count) if count else []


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


def choose_search(candidates: int, codec: TextCodec) -> Search:
    """Long texts get fewer candidates: their scores vary less. A higher floor keeps their many tokens coherent."""
    count = min(candidates, max(candidates // 5, round(candidates * (16 / max(1, codec.mean_tokens)) ** 0.7)))
    return Search(count, float(np.clip(codec.mean_tokens / 400, 0.02, 0.08)), True) if count > 1 else GREEDY


def remember(network: Network, batch: Batch, column: int) -> Memory:
    """Encodes a few rows at a time, which on a CPU keeps their words in its cache."""
    assert network.decoder is not None
    tokens = batch.visible.shape[1] + (0 if batch.words is None else batch.words.tokens.shape[1])
    size = max(1, ENCODED_TOKENS * batch_scale(batch.visible.device) // tokens)
    parts = (batch.rows(slice(start, start + size)) for start in range(0, len(batch.visible), size))
    return Memory.join([network.decoder.remember(network(part), part.words, column) for part in parts])


def write_texts(
    network: Network,
    cells: Cells,
    column: int,
    rows: np.ndarray,
    visible: np.ndarray,
    keys: np.ndarray,
    search: Search,
) -> Steps[tuple[pa.Array, np.ndarray]]:
    """A text for each row, and signals of how good it is [rows, SIGNALS]."""
    tokenizer, codec, device = cells.layout.tokenizer, cells.layout.columns[column].codec, cells.device
    assert tokenizer is not None and isinstance(codec, TextCodec) and network.decoder is not None
    decoder, vocabulary = network.decoder, Vocabulary.of(tokenizer, device)
    sequences = min(BATCH_CANDIDATES, CACHE_TOKENS // (codec.long_tokens + 16)) * batch_scale(device)
    size = max(
        1,
        min(
            sequences // search.candidates,
            MEMORY_TOKENS * batch_scale(device) // (16 + int(cells.read_limits.sum())),
        ),
    )
    batches = by_length(cells, rows, visible, size)

    def write(places: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        with torch.inference_mode(), decoding_precision(device):
            memory = remember(network, cells.batch(rows[places], visible[places]), column)
            candidate_keys = cells.tensor(mix(keys[places, None], np.arange(search.candidates)).view(np.int64))
            written = Writer(
                decoder, network.token_vectors(), memory, candidate_keys, search, vocabulary, codec
            ).write()
        tokens = written.tokens.cpu().numpy()
        return tokens[tokens > 0], (tokens > 0).sum(1), written.signals.cpu().numpy()

    results = []
    for result in run_batches(write, batches, device):
        results.append(result)
        yield Progress("Writing", len(results) / len(batches))
    flat, lengths, signals = map(np.concatenate, zip(*results, strict=True))
    order, likeness = np.argsort(np.concatenate(batches)), cells.stand_ins[2, rows, cells.worded.index(column)] / 50
    return tokenizer.decode(Tokens(flat, lengths)).take(order), np.column_stack([signals[order], likeness])
