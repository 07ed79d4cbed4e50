"""Stores donors for a text target, learns how to compare rows with them, and checks that they are worth it."""

import re
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from ....table.garbling import HABIT_SHARE
from ....table.metrics import main_score
from ....table.privacy import PHONE_PLACEHOLDER, PLACEHOLDERS
from ....table.values import TEXT, as_numbers, matches, to_mask
from ...base import Task
from ...wording.templates import templates_of
from .lookalikes import VOTERS, Lookalikes, row_hashes
from .similarity import Columns, NumberView, Similarity, WordView, term_matrix
from .tokens import Tokenizer

MAX_TEXTS = 20_000
MAX_CHARACTERS = 1_000
MAX_VIEWS = 8  # columns of words, and of numbers, that are compared one by one
TRIED_ROWS = 500
# Lookalikes are stored if their texts overlap by this much, and this many times more than unrelated rows' do.
MIN_OVERLAP = 0.3
MIN_LEAD = 3
PLACEHOLDER = "|".join(map(re.escape, [*PLACEHOLDERS.values(), PHONE_PLACEHOLDER]))


class Comparison(NamedTuple):
    """What rows are compared by."""

    tokenizer: Tokenizer
    word_columns: list[str]  # at least one
    number_columns: list[str]


def known_texts(task: Task, target: str, among: np.ndarray, limit: int = MAX_TEXTS) -> Columns:
    """The rows that know the target: those `among` the mask, if any are."""
    is_known = task.table.is_known(target)
    rows = np.flatnonzero(is_known & among if (is_known & among).any() else is_known)[:limit]
    return {name: array.take(rows) for name, array in task.table.columns.items()}


def useful_lookalikes(comparison: Comparison, task: Task, target: str) -> Lookalikes | None:
    """Lookalikes among the training rows, if similar rows have much the same text."""
    tokenizer, training = comparison.tokenizer, task.split.training(0)
    tried = known_texts(task, target, training, TRIED_ROWS)
    lookalikes, truth = _store_donors(comparison, task, target, training), tried[target]
    donors = lookalikes.nearest(tokenizer, tried, truth)[0][:, :-1]  # the last may be the row itself
    if not donors.size:
        return None
    texts = pa.array(chain.from_iterable(lookalikes.adapted(tried, donors)), TEXT)
    overlaps = main_score("text", texts, truth.take(np.arange(len(truth)).repeat(donors.shape[1])))[1].cells
    assert overlaps is not None
    lookalikes.similarity = lookalikes.similarity.reweighted(tokenizer, tried, donors, overlaps)
    found = lookalikes.borrow(tokenizer, tried, truth).texts
    similar, unrelated = (main_score("text", texts, truth)[1].value for texts in (found, truth[::-1]))
    return lookalikes if similar > max(MIN_OVERLAP, MIN_LEAD * unrelated) else None


def with_more_donors(lookalikes: Lookalikes, comparison: Comparison, task: Task, target: str) -> Lookalikes:
    """The same among all the task's rows."""
    stored = _store_donors(comparison, task, target, np.ones(len(task.table), bool))
    return replace(stored, similarity=stored.similarity.with_weights(lookalikes.similarity.weights))


def lendable_templates(task: Task, target: str, among: np.ndarray, slots: list[str]) -> tuple[Columns, pa.Array]:
    """The rows whose texts other rows may use, and those texts with slots for these columns."""
    donors = known_texts(task, target, among)
    texts = pc.utf8_slice_codeunits(donors[target], 0, MAX_CHARACTERS)
    whole = templates = pa.array(templates_of(texts, [donors[name] for name in slots]), TEXT)
    if (privacy := task.columns[target].privacy) is not None:  # a donor's own details are no other row's business
        templates = privacy.keep_own_details(templates, [])
    # A text with a detail taken out reads badly, so it is lent only where such texts are usual.
    is_intact = to_mask(pc.equal(templates, whole)) & ~matches(templates, PLACEHOLDER)
    if is_intact.mean() <= 1 - HABIT_SHARE:
        return donors, templates
    return {name: cells.filter(is_intact) for name, cells in donors.items()}, templates.filter(is_intact)


def _store_donors(comparison: Comparison, task: Task, target: str, among: np.ndarray) -> Lookalikes:
    """With equal weights for the ways of comparing them."""
    slots = comparison.word_columns
    donors, templates = lendable_templates(task, target, among, slots)

    def view(columns: list[str], donor_columns: list[str]) -> WordView:
        return WordView.fit(columns, term_matrix(comparison.tokenizer, [donors[name] for name in donor_columns]))

    # The first view lets a row's brand find a donor that has it only in its text.
    word_views = [view(slots, [*slots, target]), *(view([name], [name]) for name in slots[:MAX_VIEWS])]
    number_views = [NumberView(name, as_numbers(donors[name])) for name in comparison.number_columns[:MAX_VIEWS]]
    views = len(word_views) + len(number_views)
    similarity = Similarity(word_views, number_views).with_weights([1 / views] * views)
    return Lookalikes(templates.to_pylist(), similarity, slots, VOTERS, row_hashes(slots, donors, donors[target]))
