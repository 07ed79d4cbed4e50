"""Fits the codecs and the tokenizer: how the network will see each column."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from ...errors import TtitaError
from ...table.column import Column
from ...table.labels import Labels
from ...table.series import Series
from ...table.values import as_text, is_string
from ...table.words import words
from ..base import Task
from .category import CategoryCodec
from .layout import Codec, EncodedColumn, Layout
from .number import NumberCodec
from .panel import Panel
from .recipe import Recipe
from .text.codec import TextCodec
from .text.studying import study_all_texts, study_training_texts
from .tokenizing import fit_tokenizer

LABEL_TOKENS = 32  # that are read of a cell that is no text
MANY_LABELS = 100
# A column is quoted if this many more of its words a row are in the row's own text than in another row's.
QUOTED_WORDS = 0.02
SEARCHED_ROWS, COMPARED_ROWS, COMPARED_CHARACTERS = 5_000, 500, 2_000
MIN_ROWS_PER_EMBEDDED_ENTITY = 50  # with fewer, an entity's own waves say more than an embedding can learn


def panel_of(task: Task) -> Series | None:
    """Only a declared series. A found one must also be filled by the scalar form, which has no other rows to attend to."""
    return task.series if task.series is not None and task.series.declared else None


def design_layout(task: Task, recipe: Recipe) -> Layout:
    series = panel_of(task)
    texts = [task.table[name] for name in task.targets if task.columns[name].kind == "text"]
    columns = []
    for name, column in task.columns.items():
        target, values = name in task.targets, task.table[name]
        if values.null_count == len(values):
            continue
        kind, read_tokens = _how_read(task, column, texts, recipe)
        if kind is not None:
            columns.append(
                EncodedColumn(name, kind, _fit_codec(column, kind, values, target, recipe), target, read_tokens)
            )
    if not recipe.reading.joint and series is None and all(each.target for each in columns):
        raise TtitaError("This preset needs an input column that is not a target. Name the targets.")
    if len(columns) == 1 or not recipe.reading.joint:  # then no target is ever visible
        for each in columns:
            each.read_tokens = 0 if each.target else each.read_tokens
    timeline = task.table.timeline
    panel = Panel.fit(series.entity, series.period, timeline) if series and timeline else None
    layout = Layout(columns, fit_tokenizer(columns, task.table.columns, recipe.reading), panel)
    if recipe.architecture.encoder == "dense":
        layout.is_dense, layout.related = True, task.related(0)
    for index in layout.targets("text"):
        columns[index] = study_training_texts(layout, task, index, recipe.reading)
    return layout


def with_all_rows(layout: Layout, task: Task) -> Layout:
    """The same layout, with the held-out rows' texts studied too, and with its periods still to be learned."""
    texts = layout.targets("text")
    columns = [study_all_texts(layout, task, i) if i in texts else each for i, each in enumerate(layout.columns)]
    panel = layout.panel and Panel(layout.panel.entity, layout.panel.period, layout.panel.waves, layout.panel.step)
    return replace(layout, columns=columns, panel=panel)


def _how_read(task: Task, column: Column, texts: list[pa.Array], recipe: Recipe) -> tuple[str | None, int]:
    """The kind that the network reads a column as, if any, and how many of its tokens."""
    kind: str | None = column.kind
    series, timeline, values = panel_of(task), task.table.timeline, task.table[column.name]
    if series and timeline and column.name in series.names:
        if column.name == series.period:
            return "time" if kind == "time" else None if is_string(values.type) else "number", 0
        long_series = len(values) >= MIN_ROWS_PER_EMBEDDED_ENTITY * len(np.unique(timeline.entities))
        return "category" if long_series else None, 0
    if kind == "text":
        return "text", recipe.reading.read_tokens
    quoted = any(_is_quoted(values, text) for text in texts)
    if kind == "key":
        kind = "category" if column.labels is not None else "text" if quoted else None
    elif column.labels is not None and len(column.labels) >= MANY_LABELS and not quoted:
        # Many labels of several words share those words, which an embedding per label cannot know.
        spaces = pc.mean(pc.count_substring(column.labels.spellings, " ")).as_py()
        quoted = spaces >= 1 and bool(texts or column.name not in task.targets)
    return kind, min(LABEL_TOKENS, recipe.reading.read_tokens) if quoted else 0


def _is_quoted(values: pa.Array, text: pa.Array) -> bool:
    """Whether words of these cells turn up in the same rows' text, more than in other rows'."""
    both = pa.table([as_text(values[:SEARCHED_ROWS]), text[:SEARCHED_ROWS]], ["cell", "text"]).drop_null()[
        :COMPARED_ROWS
    ]
    cells, texts = (
        [set(words(value[:COMPARED_CHARACTERS])) for value in column.to_pylist()] for column in both.columns
    )
    own, others = (
        sum(len(a & b) for a, b in zip(cells, shifted, strict=True)) for shifted in (texts, texts[1:] + texts[:1])
    )
    return own - others > QUOTED_WORDS * len(cells)


def _fit_codec(column: Column, kind: str, values: pa.Array, target: bool, recipe: Recipe) -> Codec:
    if kind == "text":
        is_hashed = recipe.reading.hashed_text and not target
        return TextCodec(hashed_features=recipe.architecture.text_size if is_hashed else 0)
    if kind == "category":
        return CategoryCodec.fit(Labels.fit(values) if column.labels is None else column.labels)
    return NumberCodec.fit(values, is_time=kind == "time")
