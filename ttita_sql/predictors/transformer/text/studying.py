"""What a model keeps of a text target's known texts, beside the network's weights."""

import numpy as np
import pyarrow.compute as pc
from msgspec.structs import replace
from scipy import sparse

from ....table.metrics import main_score
from ...base import Task
from ...wording import Wording
from ..layout import Layout
from .codec import MAX_WRITTEN_TOKENS, TextCodec
from .grammar import Grammar
from .lookalikes import Lookalikes, term_matrix

MAX_TEXTS = 20_000
LOOKALIKE_CHARACTERS = 1_000
TRIED_LOOKALIKES = 500
# Lookalikes are stored if their texts overlap by this much, and this many times more than unrelated rows' do.
MIN_LOOKALIKE_OVERLAP = 0.3
MIN_LOOKALIKE_LEAD = 3


def with_wording(layout: Layout, task: Task, index: int, among: np.ndarray) -> TextCodec:
    """The column's codec, with the wording and grammar of the known texts `among` the task's rows."""
    assert layout.tokenizer is not None
    name = layout.columns[index].name
    rows = _known_rows(task, name, among)
    texts = task.table[name].take(rows)
    wording = Wording.fit(texts, {c.name: task.table[c.name].take(rows) for c in layout.columns if c.name != name})
    grammar = Grammar.fit(wording, layout.tokenizer, layout.tokenizer.encode(texts, MAX_WRITTEN_TOKENS))
    return replace(layout.text_codec(index), wording=wording, grammar=grammar)


def with_any_words(codec: TextCodec) -> TextCodec:
    """For texts that coin words of their own. Their candidates are still reviewed for every other fault."""
    return replace(codec, grammar=None, wording=codec.wording and replace(codec.wording, lexicon=None))


def fit_lookalikes(layout: Layout, task: Task, target: str, among: np.ndarray) -> tuple[Lookalikes, sparse.csr_array]:
    """Also returns the donors' terms."""
    assert layout.tokenizer is not None
    donors = _known_rows(task, target, among)
    inputs = [task.table[layout.columns[i].name].take(donors) for i in layout.worded_inputs]
    terms, texts = term_matrix(layout.tokenizer, inputs), task.table[target].take(donors)
    shareable, privacy = pc.utf8_slice_codeunits(texts, 0, LOOKALIKE_CHARACTERS), task.columns[target].privacy
    if privacy is not None:  # a donor's own details are none of another row's business
        shareable = privacy.keep_own_details(shareable, [])
    return Lookalikes.fit(terms, texts, shareable), terms


def useful_lookalikes(layout: Layout, task: Task, target: str) -> Lookalikes | None:
    training = task.split.training(0)
    lookalikes, terms = fit_lookalikes(layout, task, target, training)
    tried = task.table[target].take(_known_rows(task, target, training)[:TRIED_LOOKALIKES])
    found, _ = lookalikes.nearest(terms[:TRIED_LOOKALIKES], tried)
    similar, unrelated = (main_score("text", texts, tried)[1].value for texts in (found, tried[::-1]))
    return lookalikes if similar > max(MIN_LOOKALIKE_OVERLAP, MIN_LOOKALIKE_LEAD * unrelated) else None


def _known_rows(task: Task, target: str, among: np.ndarray) -> np.ndarray:
    """Those `among` the mask, if any are."""
    is_known = task.table.is_known(target)
    return np.flatnonzero(is_known & among if (is_known & among).any() else is_known)[:MAX_TEXTS]
