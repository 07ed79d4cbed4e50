"""Writes the texts of chosen rows, in batches sized to the device, and keeps each row's best candidate."""

from itertools import count
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch

from ....steps import Progress, Steps
from ....table.hashing import mix
from ....table.values import TEXT
from ..cells import Cells
from ..devices import batch_scale, decoding_precision
from ..network.decoder import Memory
from ..network.model import Network
from ..network.shapes import BOUNDARY, Architecture, Batch, Words
from ..predicting import by_length
from ..workers import run_batches
from .choosing import Choice, Drafts, choose
from .codec import TextCodec
from .constraining import Constraints, RowSpans, Tables
from .decoding import Writer, generate
from .lookalikes import SAME_THING
from .ranking import rank
from .sampling import DRAW, GREEDY, Search
from .scratch import scratch
from .spans import Outlines
from .steering import Steering
from .tokens import Tokenizer
from .vocabulary import Vocabulary

CANDIDATES = {"normal": 22, "best": 96}  # by effort
MIN_CANDIDATES, MAX_CANDIDATES = 4, 128

# The sizes of a batch on a CPU, chosen for speed on the benchmark tables.
BATCH_CANDIDATES = 2_048
FEW_BRANCHES = 300
CACHE_TOKENS = 2**17
ENCODED_TOKENS = 4_096
MEMORY_TOKENS = 2**17  # of the rows whose texts are written together

# Fitted to the overlap on the benchmark tables: texts of up to this many tokens get all the candidates, and longer
# ones get fewer by this power of their length, because their overlaps vary less.
SHORT_TOKENS = 16
CANDIDATE_DECAY = 0.7
# Likewise for the floor of sampling, which rises with the length to keep a long text coherent.
FLOOR_PER_TOKEN, FLOOR_RANGE = 1 / 400, (0.02, 0.08)
SECOND_CANDIDATES = 8  # for a row whose only candidate had a fault
LIKENESS_UNIT = 50  # brings a lookalike's likeness to the size of the other signals


class Job(NamedTuple):
    """The cells of one column that are to be written."""

    column: int
    rows: np.ndarray
    visible: np.ndarray  # [rows, C]
    keys: np.ndarray  # [rows] seed the sampling

    def take(self, places: np.ndarray) -> "Job":
        return Job(self.column, self.rows[places], self.visible[places], self.keys[places])


def search_for(effort: str, codec: TextCodec, architecture: Architecture) -> Search:
    """The published models decode greedily, whatever the effort."""
    if effort == "fast" or not architecture.distributions:
        return GREEDY
    return _scaled_search(min(round(CANDIDATES[effort] * codec.candidate_share), MAX_CANDIDATES), codec)


def _scaled_search(candidates: int, codec: TextCodec) -> Search:
    scaled = round(candidates * (SHORT_TOKENS / max(1, codec.mean_tokens)) ** CANDIDATE_DECAY)
    kept = min(candidates, max(candidates // 5, MIN_CANDIDATES, scaled))
    floor = max(codec.least_floor, float(np.clip(codec.mean_tokens * FLOOR_PER_TOKEN, *FLOOR_RANGE)))
    return Search(kept, floor, True) if kept > 1 else GREEDY


def write_texts(network: Network, cells: Cells, job: Job, search: Search) -> Steps[tuple[pa.Array, np.ndarray]]:
    """A text for each row, and signals of how good it is: those of `Choice`, and its lookalike's likeness."""
    codec = cells.layout.text_codec(job.column)
    choice = yield from _write(network, cells, job, search)
    faulty = np.flatnonzero(choice.faults)
    if search.candidates == 1 and len(faulty):
        wider = _scaled_search(SECOND_CANDIDATES, codec)
        if search == DRAW:
            wider = DRAW._replace(candidates=max(2, wider.candidates))
        again = job.take(faulty)._replace(keys=mix(job.keys[faulty]))
        choice = choice.improved(faulty, (yield from _write(network, cells, again, wider)))
    likeness = cells.words.likeness_of(job.column, job.rows) / LIKENESS_UNIT
    return pa.array(choice.texts, TEXT), np.column_stack([choice.signals, likeness])


def _write(network: Network, cells: Cells, job: Job, search: Search) -> Steps[Choice]:
    layout, device = cells.layout, cells.device
    tokenizer, codec, decoder = layout.tokenizer, layout.text_codec(job.column), network.decoder
    assert tokenizer is not None and decoder is not None
    vocabulary, outlines = Vocabulary.of(tokenizer, device), tokenizer.outlines
    tables = _grammar_tables(codec, tokenizer, device)

    def write(places: np.ndarray) -> Choice:
        part, expected, steering = job.take(places), None, None
        if codec.word_model is not None and codec.word_model.uses and search.ranks_candidates:
            expected = codec.word_model.expect(cells.others(job.column, part.rows), len(places))
            steering = Steering.of(expected, tokenizer, codec.steering, device) if codec.steering else None
        with torch.inference_mode(), decoding_precision(device):
            batch = cells.batch(part.rows, part.visible)
            constraints = None
            if tables and batch.words:
                withheld = _withheld(cells, part, batch.words, outlines)
                constraints = Constraints(tables, RowSpans.of(batch.words, withheld, outlines))
            writer = Writer(decoder, network.token_vectors(), vocabulary, codec, search, constraints, steering)
            keys = cells.tensor(mix(part.keys[:, None], np.arange(search.candidates)).view(np.int64))
            candidates = generate(writer, _remember(network, batch, job.column), keys)
            ranked = rank(candidates, vocabulary, decoder.token_shares * codec.mean_tokens)
        drafts = Drafts(*(tensor.cpu().numpy() for tensor in (candidates.tokens, *ranked)))
        return choose(drafts, cells, job.column, part.rows, expected, None if search.greedy_first else part.keys)

    few_rows = FEW_BRANCHES * batch_scale(device) / search.candidates**0.5  # a row's candidates share many branches
    batches, choices = by_length(cells, job.rows, job.visible, _batch_size(cells, codec, search), few_rows), []
    for choice in run_batches(write, batches, device):
        choices.append(choice)
        yield Progress("Writing", min(1, len(choices) / len(batches)))
    order = np.argsort(np.concatenate(batches))
    return Choice(*(np.concatenate(parts)[order] for parts in zip(*choices, strict=True)))


def _grammar_tables(codec: TextCodec, tokenizer: Tokenizer, device: torch.device) -> Tables | None:
    if codec.grammar is not None and device not in codec.grammar_tables:
        codec.grammar_tables[device] = Tables.of(codec, tokenizer, device)
    return codec.grammar_tables.get(device)


def _batch_size(cells: Cells, codec: TextCodec, search: Search) -> int:
    scale = batch_scale(cells.device)
    sequences = min(BATCH_CANDIDATES, CACHE_TOKENS // (codec.long_tokens + SHORT_TOKENS)) * scale
    remembered_rows = MEMORY_TOKENS * scale // (SHORT_TOKENS + int(cells.words.read_limits.sum()))
    return max(1, min(sequences // search.candidates, remembered_rows))


def _remember(network: Network, batch: Batch, column: int) -> Memory:
    """Encodes a few rows at a time, which on a CPU keeps their words in its cache."""
    assert network.decoder is not None
    tokens = batch.visible.shape[1] + (0 if batch.words is None else batch.words.tokens.shape[1])
    size = max(1, ENCODED_TOKENS * batch_scale(batch.visible.device) // tokens)
    rows, memory = len(batch.visible), None
    for start in range(0, rows, size):
        part = batch.rows(slice(start, start + size))
        remembered = network.decoder.remember(network(part), part.words, column)
        memory = memory or _room_for(rows, remembered)
        for whole, own in zip(memory.tensors(), remembered.tensors(), strict=True):
            whole[start : start + size] = own
    assert memory is not None
    return memory


def _room_for(rows: int, like: Memory) -> Memory:
    numbers = count()
    return like.map(lambda part: scratch(("memory", next(numbers)), (rows, *part.shape[1:]), part.dtype, part.device))


def _withheld(cells: Cells, job: Job, words: Words, outlines: Outlines) -> np.ndarray:
    """Which of the words that the network reads, [B, W], a text may not take from there.

    They are the last piece of a cell that was cut short, and the codes of a lookalike that is another thing.
    """
    pieces, columns, positions = (part.cpu().numpy() for part in (words.tokens, words.columns, words.positions))
    limits = np.array([column.read_tokens for column in cells.layout.columns])
    is_cut_short = (positions == limits[columns] - 1) & (pieces != BOUNDARY)
    is_other_thing = cells.words.likeness_of(job.column, job.rows) < SAME_THING
    return np.asarray(is_cut_short | (is_other_thing[:, None] & (columns == job.column) & outlines.has_digit[pieces]))
