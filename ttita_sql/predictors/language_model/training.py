"""Makes a writer for each text target: studies its texts, tunes the model on them, and calibrates its confidence."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from msgspec.structs import replace as replace_fields

from ...errors import UnlearnableColumn
from ...steps import Progress, Steps, part_of
from ...table.hashing import mix
from ...table.metrics import main_score
from ...table.table import Table
from ...table.values import as_text
from ..base import Task
from ..confidence import fit_confidence
from ..transformer.calibration import TEXT_WEIGHT
from ..transformer.devices import choose_device
from ..wording import Wording, WordModel
from .budget import MAX_TEXT_TOKENS, PROMPT_COST, affordable_epochs, training_rows, useful_epochs
from .checkpoint import Checkpoint
from .pieces import Pieces
from .pretrained import load
from .prompts import Template
from .tuning import Example, Schedule, tune
from .writer import Writer
from .writing import write_texts

MAX_EXAMPLES = 40_000
STUDIED_TEXTS = 20_000
PREPARED_ROWS = 500  # between two chances to stop
MAX_LOST_CHARACTERS = 0.1
TOKEN_CHARACTERS = 10  # no text has this many to a token on average
LENGTH_MARGIN = 1.25  # a fill may be this much longer than 99% of the known texts
LEARNING_RATE = 0.025  # the held-out loss on product titles is flat from 0.02 to 0.06
FINISHING_RATE = 0.4 * LEARNING_RATE
MIN_FINISHING_SHARE = 0.08  # of the rows. Fewer held-out ones are not worth tuning again.
TUNING_SHARE = 0.85  # of a column's time
CALIBRATED_TOKENS = 4_000


def train_writers(checkpoint: Checkpoint, task: Task) -> Steps[dict[str, Writer]]:
    writers, count = {}, len(task.targets)
    for place, target in enumerate(task.targets):
        deadline = _part_way(task.deadline, 1 / (count - place))
        training = _train(checkpoint, replace(task, deadline=deadline), target)
        writers[target] = yield from part_of(training, "Training", place / count, (place + 1) / count)
    return writers


def _part_way(deadline: float, share: float) -> float:
    return time.monotonic() + share * (deadline - time.monotonic())


def _train(checkpoint: Checkpoint, task: Task, target: str) -> Steps[Writer]:
    (parts, pieces), rows = load(checkpoint), training_rows(task, target)
    _require_writable(pieces, target, _texts(task.table.take(rows[:PREPARED_ROWS]), target))
    template = Template.fit(task, target, rows)
    examples = yield from _examples(pieces, template, task, rows[:MAX_EXAMPLES])
    lengths = np.array([len(example.text) for example in examples])
    cost = lengths.sum() + PROMPT_COST * sum(len(example.prompt) for example in examples)
    epochs = min(affordable_epochs(task, cost), useful_epochs(len(examples)))
    schedule = Schedule(epochs, LEARNING_RATE, task.options.seed, _part_way(task.deadline, TUNING_SHARE))
    vocabulary = _tokens_of(examples, [pieces.end])
    tuning = tune(parts, examples, vocabulary, schedule, choose_device(task.options.device))
    adapters = yield from part_of(tuning, "Training", 0, TUNING_SHARE)
    max_tokens = min(MAX_TEXT_TOKENS, math.ceil(LENGTH_MARGIN * np.quantile(lengths, 0.99)) + 2)
    writer = Writer(template, *_study(template, task, rows), adapters, vocabulary, float(lengths.mean()), max_tokens)
    writer.confidence = yield from part_of(_calibrate(checkpoint, writer, task), "Scoring", TUNING_SHARE, 1)
    return writer


def _texts(table: Table, target: str) -> list[str]:
    return [text[: TOKEN_CHARACTERS * MAX_TEXT_TOKENS].strip() for text in as_text(table[target]).to_pylist()]


def _require_writable(pieces: Pieces, target: str, texts: list[str]) -> None:
    if (lost := pieces.lost_share(texts)) > MAX_LOST_CHARACTERS:
        raise UnlearnableColumn(
            target,
            f"The language model's tokenizer lacks {lost:.0%} of the characters in column {target!r}. "
            "Choose a model for their script, or use language_model := 'none'.",
        )
    if np.median([len(tokens) for tokens in pieces.encode(texts)]) > MAX_TEXT_TOKENS:
        raise UnlearnableColumn(
            target,
            f"Most texts of column {target!r} are longer than the {MAX_TEXT_TOKENS} tokens that a pretrained model "
            "may write. Shorten them, or use language_model := 'none'.",
        )


def _examples(pieces: Pieces, template: Template, task: Task, rows: np.ndarray) -> Steps[list[Example]]:
    """Their rows lack other cells as often as the rows with real gaps do."""
    examples, masks = [], task.shared_gap_masks(template.target)
    for start in range(0, len(rows), PREPARED_ROWS):
        yield Progress("Training", 0)
        own = rows[start : start + PREPARED_ROWS]
        table = task.table.take(own)
        prompts = template.prompts(pieces, table, {name: mask[own] for name, mask in masks.items()})
        for prompt, text in zip(prompts.tokens, pieces.encode(_texts(table, template.target)), strict=True):
            examples.append(Example(prompt, [*text, pieces.end][:MAX_TEXT_TOKENS]))
    return examples


def _tokens_of(examples: list[Example], others: list[int] | np.ndarray) -> np.ndarray:
    return np.unique(np.concatenate([others, *(example.text for example in examples)]))


def _study(template: Template, task: Task, rows: np.ndarray) -> tuple[Wording, WordModel]:
    known = task.table.take(rows[:STUDIED_TEXTS])
    texts, cells = known[template.target], {name: known[name] for name in template.columns}
    return Wording.fit(texts, cells), WordModel.fit(texts, cells)


def _calibrate(checkpoint: Checkpoint, writer: Writer, task: Task) -> Steps[dict[str, list[float]]]:
    """On the validation rows, or on the training rows of a table too small to have any."""
    target = writer.template.target
    rows = np.flatnonzero(task.split.folds[0] & task.table.is_known(target))
    rows = (rows if len(rows) else training_rows(task, target))[: math.ceil(CALIBRATED_TOKENS / writer.mean_tokens)]
    masks = {name: mask[rows] for name, mask in task.shared_gap_masks(target).items()}
    table, weights = task.table.take(rows).hiding(masks | {target: np.ones(len(rows), bool)}), {}
    for search in ("normal", "fast"):
        device, keys = choose_device(task.options.device), mix(rows.astype(np.uint64))
        written = yield from write_texts(checkpoint, writer, table, keys, search, device)
        overlaps = main_score("text", written.texts, task.table[target].take(rows))[1].cells
        assert overlaps is not None
        weights[search] = fit_confidence(written.signals, overlaps, TEXT_WEIGHT)
    return weights


def finish_writers(checkpoint: Checkpoint, writers: Mapping[str, Writer], task: Task) -> Steps[dict[str, Writer]]:
    finished = {}
    for target in task.targets:
        finished[target] = yield from _finish(checkpoint, writers[target], task)
    return finished


def _finish(checkpoint: Checkpoint, writer: Writer, task: Task) -> Steps[Writer]:
    """Tunes once more on the held-out rows, among as many others so that the model does not forget those."""
    target, (parts, pieces) = writer.template.target, load(checkpoint)
    rows, trained = np.flatnonzero(task.table.is_known(target)), training_rows(task, target)
    template, held_out = writer.template.with_all_donors(task), np.setdiff1d(rows, trained)
    wording, word_model = _study(template, task, rows)
    writer = replace_fields(writer, template=template, wording=wording, word_model=word_model)
    if len(held_out) < MIN_FINISHING_SHARE * len(rows):
        return writer
    examples = yield from _examples(pieces, template, task, np.r_[held_out, trained[: len(held_out)]])
    cost = sum(len(example.text) + PROMPT_COST * len(example.prompt) for example in examples)
    epochs = min(1, affordable_epochs(task, cost) * len(held_out) / len(rows))
    schedule = Schedule(epochs, FINISHING_RATE, task.options.seed, task.deadline)
    vocabulary, device = _tokens_of(examples, writer.vocabulary), choose_device(task.options.device)
    adapters = yield from tune(parts, examples, vocabulary, schedule, device, writer.adapters)
    return replace_fields(writer, adapters=adapters, vocabulary=vocabulary)
