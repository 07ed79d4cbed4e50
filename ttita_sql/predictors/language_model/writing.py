"""Writes a text for each row with a tuned model: prompts, a search in batches, and a choice among the candidates."""

import math
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch

from ...steps import Progress, Steps, in_parallel, part_of
from ...table.hashing import hash_rows, hash_text, mix
from ...table.table import Table
from ...table.values import TEXT, without_blanks
from ..base import Query
from ..confidence import apply_confidence
from ..estimates import Estimate, TextEstimate
from ..transformer.devices import batch_scale, choose_device
from ..transformer.workers import run_batches
from .checkpoint import Checkpoint
from .choosing import SIGNALS, Choice, Sources, choose
from .network import Network, padded_length
from .pretrained import load
from .searching import Row, Search, Searcher
from .spelling import Speller
from .tuning import product_precision
from .writer import Writer

# By search: the tokens that a row's candidates may have together, the fewest and the most candidates, and the floor.
SEARCHES = {"fast": (48, 2, 6, 0.3), "normal": (160, 4, 14, 0.06), "draw": (0, 2, 2, 0.02)}
SECOND_SEARCH = Search(8, 0.02)  # for a row whose every candidate has a fault
PREPARED_ROWS = 1_000
# A CPU's batch has this many rows times tokens of a text times weights of the decoder. It takes about a second.
BATCH_WORK = 3e10
MIN_BATCH_ROWS, MAX_BATCH_ROWS = 16, 48


class Written(NamedTuple):
    texts: pa.Array
    signals: np.ndarray  # [rows, SIGNALS]


def estimate_texts(checkpoint: Checkpoint, writers: Mapping[str, Writer], query: Query) -> Steps[dict[str, Estimate]]:
    estimates: dict[str, Estimate] = {}
    for target, writer in writers.items():
        rows = query.rows[target]
        table = query.table.take(rows)
        if query.draw_keys is None:
            search = "fast" if query.effort == "fast" else "normal"
            keys = mix(hash_rows((table[name] for name in writer.template.columns), len(rows)), query.seed)
        else:
            search, keys = "draw", query.draw_keys[rows]
        keys = mix(keys, hash_text(target))
        written = yield from write_texts(checkpoint, writer, table, keys, search, choose_device(query.device))
        weights = writer.confidence["normal" if search == "normal" else "fast"]
        estimates[target] = TextEstimate(written.texts, apply_confidence(weights, written.signals))
    return estimates


def write_texts(
    checkpoint: Checkpoint, writer: Writer, table: Table, keys: np.ndarray, search_name: str, device: torch.device
) -> Steps[Written]:
    searcher, (tokens, fewest, most, floor) = _searcher(checkpoint, writer, device), SEARCHES[search_name]
    # Lookalikes are candidates too, and cost nothing to write.
    candidates = fewest if writer.template.lookalikes else int(np.clip(tokens / writer.mean_tokens, fewest, most))
    search = Search(candidates, floor)
    choices: list[Choice] = []
    for start in range(0, len(table), PREPARED_ROWS):
        part = np.arange(start, min(start + PREPARED_ROWS, len(table)))
        job = Job(searcher, writer, table.take(part), is_draw=search_name == "draw")
        best = yield from job.run(
            np.arange(len(part)), keys[part], search, (start / len(table), len(part) / len(table))
        )
        faulty = np.array([row for row, choice in best.items() if choice.faults], np.int64)
        again = yield from job.run(faulty, mix(keys[part]), SECOND_SEARCH, ((part[-1] + 1) / len(table), 0))
        best |= {row: choice for row, choice in again.items() if choice.faults < best[row].faults}
        choices += [best[row] for row in range(len(part))]
    texts = without_blanks(pa.array([choice.text for choice in choices], TEXT))
    return Written(texts, np.array([choice.signals for choice in choices]).reshape(-1, SIGNALS))


def _searcher(checkpoint: Checkpoint, writer: Writer, device: torch.device) -> Searcher:
    parts, pieces = load(checkpoint)
    if device not in writer.networks:
        # A GPU picks its kernels by the batch, and bfloat16 rounds coarsely enough for that to change a text.
        precision = product_precision(device) if device.type == "cpu" else torch.float32
        writer.networks[device] = Network(parts, device, precision, writer.adapters)
    return Searcher(writer.networks[device], pieces, writer.vocabulary, writer.max_tokens)


class Job:
    """Some rows, ready to be searched."""

    def __init__(self, searcher: Searcher, writer: Writer, table: Table, is_draw: bool) -> None:
        self.searcher, self.writer, self.is_draw = searcher, writer, is_draw
        prompts = writer.template.prompts(searcher.pieces, table)
        self.prompts, self.sources = prompts.tokens, Sources.of(prompts, writer.wording)

    def run(
        self, rows: np.ndarray, keys: np.ndarray, search: Search, stretch: tuple[float, float]
    ) -> Steps[dict[int, Choice]]:
        """`stretch` is the start and the length of this work on the progress bar."""

        def write(batch: np.ndarray) -> dict[int, Choice]:
            spellers = [Speller(self.writer.lexicon, self.sources.row_texts[row]) for row in batch]
            searched = [Row(self.prompts[row], own, keys[row]) for row, own in zip(batch, spellers, strict=True)]
            found = self.searcher.search(searched, search)
            choices = choose(found, self.sources.take(batch), self.writer, self.is_draw)
            return dict(zip(batch.tolist(), choices, strict=True))

        choices: dict[int, Choice] = {}
        device = self.searcher.network.device
        results = run_batches(write, self._batches(rows), device)
        while len(choices) < len(rows):
            share = stretch[0] + stretch[1] * len(choices) / len(rows)
            yield Progress("Imputing", share)
            if device.type == "mps":  # see `exclusively`
                choices |= next(results)
            else:  # a large model's batch takes seconds, in which Ctrl-C must work
                [written] = yield from part_of(in_parallel("", [partial(next, results)]), "Imputing", share, share)
                choices |= written
        return choices

    def _batches(self, rows: np.ndarray) -> list[np.ndarray]:
        """Each has prompts of one padded length, so that a row's padding does not depend on the others."""
        network, lengths = self.searcher.network, np.array([padded_length(self.prompts[row]) for row in rows])
        weights = sum(layer.matrix.numel() for name, layer in network.projections.items() if name.startswith("decoder"))
        size = np.clip(BATCH_WORK / weights / self.writer.mean_tokens, MIN_BATCH_ROWS, MAX_BATCH_ROWS) * batch_scale(
            network.device
        )
        groups = [rows[lengths == length] for length in np.unique(lengths)]
        return [batch for group in groups for batch in np.array_split(group, math.ceil(len(group) / size))]
