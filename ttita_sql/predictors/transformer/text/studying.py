"""What a model keeps of a text target's known texts, beside the network's weights."""

import numpy as np
from msgspec.structs import replace

from ...base import Task
from ...wording import Phrasebook, Wording, WordModel
from ...wording.word_model import MAX_TEXTS
from ...wording.wording import MAX_TEXTS as STUDIED_TEXTS
from ..layout import EncodedColumn, Layout
from ..number import NumberCodec
from ..recipe import Reading
from .codec import MAX_WRITTEN_TOKENS, TextCodec
from .grammar import Grammar
from .lookalike_fitting import Comparison, known_texts, lendable_templates, useful_lookalikes, with_more_donors

CANDIDATES_BESIDE_LOOKALIKES = 0.5  # lookalikes are candidates too, and more added little on product titles
# A column with this many known texts gets the candidates that an effort asks for. With fewer, the network has more to
# make up for, and the table has fewer gaps as a rule. With more, few candidates are enough and speed matters most.
USUAL_TEXTS, CANDIDATE_SHARE_RANGE = 3_000, (0.35, 3)
# A word model looks for its words among likely texts. From 0.08 to 0.15 the overlap was best on four tables.
FLOOR_BESIDE_WORD_MODEL = 0.11
CANDIDATES_BESIDE_PHRASEBOOK = 0.4  # it offers candidates of its own, and more added 0.001 to the overlap
FLUENT_TEXTS = 3_000  # a network that learned from fewer writes 'Great for jacket'
PLENTY_OF_TEXTS = 10_000  # the held-out ones would add little to the wording learned from this many


def study_training_texts(layout: Layout, task: Task, index: int, reading: Reading) -> EncodedColumn:
    column = replace(layout.columns[index])
    if reading.lookalikes and layout.worded_beside(column.name):
        column.lookalikes = useful_lookalikes(_comparison(layout, column.name), task, column.name)
    if reading.constrained:
        column.codec = _with_wording(layout, task, column, task.split.training(0), may_lend=reading.lookalikes)
    return column


def study_all_texts(layout: Layout, task: Task, index: int) -> EncodedColumn:
    """Adds the held-out rows to what `study_training_texts` kept."""
    column = replace(layout.columns[index])
    if column.lookalikes is not None:
        column.lookalikes = with_more_donors(column.lookalikes, _comparison(layout, column.name), task, column.name)
    codec = layout.text_codec(index)
    if codec.grammar is not None and task.table.is_known(column.name).sum() < PLENTY_OF_TEXTS:
        every_row = np.ones(len(task.table), bool)
        column.codec = _with_wording(layout, task, column, every_row, may_lend=codec.phrasebook is not None)
    return column


def with_any_words(codec: TextCodec) -> TextCodec:
    """For texts that coin words of their own. Their candidates are still reviewed for every other fault."""
    return replace(codec, grammar=None, wording=codec.wording and replace(codec.wording, lexicon=None))


def _comparison(layout: Layout, target: str) -> Comparison:
    assert layout.tokenizer is not None
    numbers = [each.name for each in layout.columns if isinstance(each.codec, NumberCodec)]
    return Comparison(layout.tokenizer, layout.worded_beside(target), numbers)


def _with_wording(layout: Layout, task: Task, column: EncodedColumn, among: np.ndarray, may_lend: bool) -> TextCodec:
    assert layout.tokenizer is not None and isinstance(column.codec, TextCodec)
    known = known_texts(task, column.name, among, MAX_TEXTS)
    texts = known[column.name]
    cells = {each.name: known[each.name] for each in layout.columns if each.name != column.name}
    wording = Wording.fit(texts, cells, is_fluent=len(texts) >= FLUENT_TEXTS or column.lookalikes is not None)
    grammar = Grammar.fit(wording, layout.tokenizer, layout.tokenizer.encode(texts[:STUDIED_TEXTS], MAX_WRITTEN_TOKENS))
    codec = replace(column.codec, wording=wording, grammar=grammar)
    if column.lookalikes is not None:  # they are a second opinion already
        return replace(codec, candidate_share=CANDIDATES_BESIDE_LOOKALIKES)
    codec = replace(codec, least_floor=FLOOR_BESIDE_WORD_MODEL, word_model=WordModel.fit(texts, cells))
    slots = layout.worded_beside(column.name)
    if may_lend and slots and wording.is_formulaic:
        donors, templates = lendable_templates(task, column.name, among, slots)
        phrasebook = Phrasebook.fit(templates.to_pylist(), {name: donors[name] for name in slots}, wording)
        if phrasebook is not None:
            return replace(codec, candidate_share=CANDIDATES_BESIDE_PHRASEBOOK, phrasebook=phrasebook)
    share = float(np.clip(USUAL_TEXTS / task.table.is_known(column.name).sum(), *CANDIDATE_SHARE_RANGE))
    return replace(codec, candidate_share=share, phrasebook=None)
