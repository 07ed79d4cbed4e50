"""Spells out a row for the model: 'brand: Sony; price: 99; similar title: Sony alarm clock; Write the title'."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from ...stored import Stored
from ...table.table import Table
from ...table.values import as_text, is_string
from ...table.words import words
from ..base import Task
from ..transformer.text.lookalike_fitting import Comparison, useful_lookalikes, with_more_donors
from ..transformer.text.lookalikes import Borrowed, Lookalikes
from ..transformer.text.subwords import Subwords

if TYPE_CHECKING:
    from .pieces import Pieces

MAX_COLUMNS = 12
PROMPT_TOKENS = 110  # for the cells. The longest give way first.
CELL_CHARACTERS = 800
NAME_CHARACTERS = 40
STUDIED_ROWS = 500
MIN_QUOTED_WORDS = 0.02  # per row, beyond chance
KIND_ORDER = ["text", "category", "number", "time", "key"]  # of use to a writer, among columns that no text quotes
COMPARED_PIECES = 1_000  # the size of the vocabulary in which rows are compared


class Prompts(NamedTuple):
    """Of some rows."""

    tokens: list[list[int]]
    cells: dict[str, pa.Array]
    borrowed: Borrowed | None


class Template(Stored):
    target: str
    columns: list[str]
    # Both or neither. They are kept only where similar rows have much the same text, as in a catalogue.
    lookalikes: Lookalikes | None = None
    subwords: Subwords | None = None

    @classmethod
    def fit(cls, task: Task, target: str, rows: np.ndarray) -> Self:
        plain = cls(target, choose_columns(task, target, rows))
        if not (worded := plain._worded_columns(task)):
            return plain
        corpus = [_shortened(task.table[name].take(rows).drop_null()) for name in (*worded, target)]
        subwords = Subwords.fit(pa.concat_arrays(corpus), COMPARED_PIECES)
        lookalikes = useful_lookalikes(plain._comparison(task, subwords), task, target)
        return plain if lookalikes is None else replace(plain, lookalikes=lookalikes, subwords=subwords)

    def with_all_donors(self, task: Task) -> Self:
        if self.lookalikes is None or self.subwords is None:
            return self
        comparison = self._comparison(task, self.subwords)
        return replace(self, lookalikes=with_more_donors(self.lookalikes, comparison, task, self.target))

    def prompts(self, pieces: "Pieces", table: Table, hidden: Mapping[str, np.ndarray] | None = None) -> Prompts:
        """Cells are `hidden` only after the search for lookalikes, which needs them to tell a donor from itself."""
        target, visible, borrowed = _label(self.target), table.hiding(hidden or {}), None
        cells = {name: visible[name] for name in self.columns}
        shown = [(_label(name), values) for name, values in cells.items()]
        if self.lookalikes is not None and self.subwords is not None:
            borrowed = self.lookalikes.borrow(self.subwords, table.columns, table[self.target])
            shown.append((f"similar {target}", borrowed.texts))
        columns = [_encode_cells(pieces, label, values) for label, values in shown]
        separator, request = pieces.encode([";", f"Write the {target}"])
        tokens = []
        for row in range(len(table)):
            known = _shared_out([column[row] for column in columns if column[row]])
            tokens.append(pieces.framed([token for cell in known for token in cell + separator[-1:]] + request))
        return Prompts(tokens, cells, borrowed)

    def _worded_columns(self, task: Task) -> list[str]:
        return [name for name in self.columns if is_string(task.table[name].type)]

    def _comparison(self, task: Task, subwords: Subwords) -> Comparison:
        numbers = [name for name in self.columns if task.columns[name].is_numeric]
        return Comparison(subwords, self._worded_columns(task), numbers)


def choose_columns(task: Task, target: str, rows: np.ndarray) -> list[str]:
    """Those whose words the texts quote come first. A key is of use only if they do."""
    sample = task.table.take(rows[:STUDIED_ROWS])
    texts = _word_sets(sample[target])
    quoted = {}
    for name, column in task.columns.items():
        if name != target and sample.is_known(name).any():
            cells = _word_sets(sample[name])
            own, unrelated = (sum(map(len, map(set.intersection, cells, each))) for each in (texts, texts[::-1]))
            lead = (own - unrelated) / len(texts)
            if lead > MIN_QUOTED_WORDS or column.kind != "key":
                quoted[name] = lead if lead > MIN_QUOTED_WORDS else 0
    chosen = sorted(quoted, key=lambda name: (-quoted[name], KIND_ORDER.index(task.columns[name].kind)))[:MAX_COLUMNS]
    return [name for name in quoted if name in chosen]


def _label(name: str) -> str:
    return name[:NAME_CHARACTERS].replace("_", " ")


def _shortened(values: pa.Array) -> pa.Array:
    return pc.utf8_slice_codeunits(as_text(values), 0, CELL_CHARACTERS)


def _word_sets(values: pa.Array) -> list[set[str]]:
    return [set(words(text)) for text in _shortened(values).fill_null("").to_pylist()]


def _encode_cells(pieces: "Pieces", label: str, values: pa.Array) -> list[list[int]]:
    """A cell that is not known has no tokens."""
    distinct = _shortened(values).dictionary_encode()
    encoded = [*pieces.encode([f"{label}: {value}" for value in distinct.dictionary.to_pylist()]), []]
    return [encoded[index] for index in distinct.indices.fill_null(-1).to_pylist()]


def _shared_out(cells: list[list[int]]) -> list[list[int]]:
    """The cells, with the longest cut to one length so that all fit."""
    left, lengths = PROMPT_TOKENS, sorted(map(len, cells))
    for place, length in enumerate(lengths):
        if length > (share := left // (len(lengths) - place)):
            return [cell[:share] for cell in cells]
        left -= length
    return cells
