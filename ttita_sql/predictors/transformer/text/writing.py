"""Writes the texts of chosen rows, in batches sized to the device."""

import numpy as np
import pyarrow as pa
import torch

from ....steps import Progress, Steps
from ....table.hashing import mix
from ..cells import Cells
from ..devices import batch_scale, decoding_precision
from ..network.decoder import Memory
from ..network.model import Network
from ..network.shapes import Batch
from ..predicting import by_length
from ..workers import run_batches
from .codec import TextCodec
from .decoding import GREEDY, Search, Vocabulary, Writer
from .tokens import Tokens

BATCH_CANDIDATES = 2_048
SIGNALS = 6
CACHE_TOKENS = 2**17
ENCODED_TOKENS = 8_192
MEMORY_TOKENS = 2**16  # of the rows whose texts are written together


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
