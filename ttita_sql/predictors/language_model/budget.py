"""Whether the default model is worth trying on a column, and how long any model is tuned. It needs no download to tell."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...table.values import as_text, matches
from ..base import Task
from .prompts import PROMPT_TOKENS

# By effort, the tokens of known texts that tuning may go through. The default model takes about a millisecond of a
# CPU core with bfloat16 for each.
TUNED_TOKENS = {"fast": 20_000, "normal": 90_000, "best": 1_000_000}
PROMPT_COST = 0.1  # of a prompt's token, in tokens of a text
CHARACTERS_PER_TOKEN = 3.6  # of the default tokenizer on English
BATCH_SIZE = 16
# On tables of about 1,000 texts, tuning goes best for about this many steps. After that the model learns them by heart.
GOOD_STEPS = 140
MIN_EPOCHS, MAX_EPOCHS = 2.0, 4.0  # the default model is not tried if the budget is short of the first
MIN_STEPS = 60  # for tables so small that `MAX_EPOCHS` would hardly move the model

MIN_TEXTS = 100  # fewer leave too few held-out ones to tell which writer is better
MAX_TEXTS = 3_000  # with more, our own decoder has caught up
MAX_REPEATED_SHARE = 0.4  # stock phrases are learned by heart, which needs no knowledge of language
MAX_LOST_SHARE = 0.05  # of the texts, that hold a character which the default model cannot write
# Its tokenizer has these letters and marks, and neither line breaks nor braces.
LOST_CHARACTER = r"""[^ !-;=-\[\]_a-z|£€°«»–—‘’“”„•®ßàáâçèéêîóôùûüäöÜÉăşșţț]"""
MAX_TEXT_TOKENS = 320
MIN_SECONDS = 180  # a lower `max_seconds` leaves no time for it after our own decoder
STUDIED_TEXTS = 2_000


def training_rows(task: Task, target: str) -> np.ndarray:
    """All the known rows if none could be held out."""
    is_known = task.table.is_known(target)
    is_training = is_known & task.split.training(0)
    return np.flatnonzero(is_training if is_training.any() else is_known)


def affordable_epochs(task: Task, text_tokens: float) -> float:
    """Given the tokens of all a column's training texts and prompts. The table's text targets share the budget."""
    writers = sum(task.columns[name].kind == "text" for name in task.targets)
    return TUNED_TOKENS[task.options.effort] / writers / text_tokens


def useful_epochs(examples: int) -> float:
    steps_per_epoch = math.ceil(examples / BATCH_SIZE)
    return max(min(GOOD_STEPS / steps_per_epoch, MAX_EPOCHS), MIN_EPOCHS, MIN_STEPS / steps_per_epoch)


def _has_text_to_sum_up(task: Task, target: str) -> bool:
    """From labels and numbers alone our own decoder writes as well, and many times as fast."""

    def mean_length(name: str) -> float:
        return pc.mean(pc.utf8_length(as_text(task.table[name][:STUDIED_TEXTS]))).as_py() or 0

    others = [name for name, column in task.columns.items() if column.kind == "text" and name != target]
    return any(mean_length(name) > mean_length(target) for name in others)


def default_can_help(task: Task, target: str) -> bool:
    rows = training_rows(task, target)
    texts: pa.Array = as_text(task.table[target].take(rows[:STUDIED_TEXTS]))
    if len(rows) < MIN_TEXTS or matches(pc.utf8_trim_whitespace(texts), LOST_CHARACTER).mean() > MAX_LOST_SHARE:
        return False
    lengths, seconds = pc.utf8_length(texts).to_numpy(), task.options.max_seconds
    # At worst each character is a token.
    if np.median(lengths) >= MAX_TEXT_TOKENS or (seconds is not None and seconds < MIN_SECONDS):
        return False
    if task.options.effort == "best":
        return True
    tokens_per_row = lengths.mean() / CHARACTERS_PER_TOKEN + PROMPT_COST * PROMPT_TOKENS / 2
    return bool(
        len(rows) <= MAX_TEXTS
        and _has_text_to_sum_up(task, target)
        and 1 - len(texts.unique()) / len(texts) <= MAX_REPEATED_SHARE
        and affordable_epochs(task, len(rows) * tokens_per_row) >= MIN_EPOCHS
    )
