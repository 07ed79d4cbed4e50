"""What a model keeps of a text target's known texts, beside the network's weights."""

import numpy as np
from msgspec.structs import replace

from ...base import Task
from ...wording import Wording, WordModel
from ..layout import EncodedColumn, Layout
from ..number import NumberCodec
from ..recipe import Reading
from .codec import MAX_WRITTEN_TOKENS, TextCodec
from .grammar import Grammar
from .lookalike_fitting import Comparison, known_texts, useful_lookalikes, with_more_donors

CANDIDATES_BESIDE_LOOKALIKES = 0.5  # lookalikes are candidates too, and more added little on product titles
# A network that learned from fewer texts than this gets a word model's second opinion, and more candidates to choose
# from. Such a table has few gaps as a rule, so the time is affordable.
FEW_TEXTS, CANDIDATES_FROM_FEW_TEXTS = 3_000, 3
PLENTY_OF_TEXTS = 10_000  # the held-out ones would add little to the wording learned from this many


def study_training_texts(layout: Layout, task: Task, index: int, reading: Reading) -> EncodedColumn:
    column = replace(layout.columns[index])
    if reading.lookalikes and layout.worded_inputs:
        column.lookalikes = useful_lookalikes(_comparison(layout), task, column.name)
    if reading.constrained:
        column.codec = _with_wording(layout, task, column, task.split.training(0))
    return column


def study_all_texts(layout: Layout, task: Task, index: int) -> EncodedColumn:
    """Adds the held-out rows to what `study_training_texts` kept."""
    column = replace(layout.columns[index])
    if column.lookalikes is not None:
        column.lookalikes = with_more_donors(column.lookalikes, _comparison(layout), task, column.name)
    if layout.text_codec(index).grammar is not None and task.table.is_known(column.name).sum() < PLENTY_OF_TEXTS:
        column.codec = _with_wording(layout, task, column, np.ones(len(task.table), bool))
    return column


def with_any_words(codec: TextCodec) -> TextCodec:
    """For texts that coin words of their own. Their candidates are still reviewed for every other fault."""
    return replace(codec, grammar=None, wording=codec.wording and replace(codec.wording, lexicon=None))


def _comparison(layout: Layout) -> Comparison:
    assert layout.tokenizer is not None
    numbers = [each.name for each in layout.columns if isinstance(each.codec, NumberCodec) and not each.target]
    return Comparison(layout.tokenizer, [layout.columns[i].name for i in layout.worded_inputs], numbers)


def _with_wording(layout: Layout, task: Task, column: EncodedColumn, among: np.ndarray) -> TextCodec:
    assert layout.tokenizer is not None and isinstance(column.codec, TextCodec)
    known = known_texts(task, column.name, among)
    texts, cells = (
        known[column.name],
        {each.name: known[each.name] for each in layout.columns if each.name != column.name},
    )
    wording = Wording.fit(texts, cells)
    grammar = Grammar.fit(wording, layout.tokenizer, layout.tokenizer.encode(texts, MAX_WRITTEN_TOKENS))
    codec = replace(column.codec, wording=wording, grammar=grammar)
    if column.lookalikes is not None:  # they are a second opinion already
        return replace(codec, candidate_share=CANDIDATES_BESIDE_LOOKALIKES)
    if task.table.is_known(column.name).sum() < FEW_TEXTS and cells:
        return replace(codec, candidate_share=CANDIDATES_FROM_FEW_TEXTS, word_model=WordModel.fit(texts, cells))
    return codec
