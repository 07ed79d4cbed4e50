"""Fits the codecs and the tokenizer: how the network will see each column."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import TtitaError, UnlearnableColumn
from ...table.column import Column
from ...table.labels import Labels
from ...table.series import Series
from ...table.values import as_text, is_string
from ...table.words import words
from ..base import Task
from .category import CategoryCodec
from .layout import TOKENIZERS, Codec, EncodedColumn, Layout
from .number import NumberCodec
from .panel import Panel
from .recipe import Recipe
from .text.codec import MAX_WRITTEN_TOKENS, TextCodec, shortest_unrepeated_run
from .text.studying import study_all_texts, study_training_texts
from .text.subwords import Subwords
from .text.whole_words import WholeWords

LABEL_TOKENS = 32
ROW_TOKENS = 256
TOKENIZER_ROWS = 20_000
MIN_ROWS_PER_EMBEDDED_ENTITY = 50  # with fewer, an entity's own waves say more than an embedding can learn


def panel_of(task: Task) -> Series | None:
    """Only a declared series. A found one must also be filled by the scalar form, which has no other rows to attend to."""
    return task.series if task.series is not None and task.series.declared else None


def design_layout(task: Task, recipe: Recipe) -> Layout:
    known, series = task.table.columns, panel_of(task)
    texts = [known[name] for name in task.targets if task.columns[name].kind == "text"]
    columns = []
    for name, column in task.columns.items():
        target, values = name in task.targets, known[name]
        if values.null_count == len(values):
            continue
        kind, read_tokens = _reading(task, column, texts, recipe)
        if kind is not None:
            columns.append(
                EncodedColumn(name, kind, _fit_codec(column, kind, values, target, recipe), target, read_tokens)
            )
    if not recipe.reading.joint and series is None and all(each.target for each in columns):
        raise TtitaError("This preset needs an input column that is not a target. Name the targets.")
    if len(columns) == 1 or not recipe.reading.joint:
        for each in columns:
            each.read_tokens = 0 if each.target else each.read_tokens
    timeline = task.table.timeline
    panel = Panel.fit(series.entity, series.period, timeline) if series and timeline else None
    layout = Layout(columns, _fit_tokenizer(columns, known, recipe), panel)
    for index in layout.targets("text"):
        columns[index] = study_training_texts(layout, task, index, recipe.reading)
    return layout


def with_all_rows(layout: Layout, task: Task) -> Layout:
    """The same layout, with the held-out rows' texts studied too, and with its periods still to be learned."""
    texts = layout.targets("text")
    columns = [study_all_texts(layout, task, i) if i in texts else each for i, each in enumerate(layout.columns)]
    panel = layout.panel and Panel(layout.panel.entity, layout.panel.period, layout.panel.waves, layout.panel.step)
    return Layout(columns, layout.tokenizer, panel)


def _reading(task: Task, column: Column, texts: list[pa.Array], recipe: Recipe) -> tuple[str | None, int]:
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
    elif column.labels is not None and len(column.labels) >= 100 and not quoted:
        # Many labels of several words share those words, which an embedding per label cannot know.
        spaces = pc.mean(pc.count_substring(column.labels.spellings, " ")).as_py()
        quoted = spaces >= 1 and bool(texts or column.name not in task.targets)
    return kind, min(LABEL_TOKENS, recipe.reading.read_tokens) if quoted else 0


def _is_quoted(values: pa.Array, text: pa.Array) -> bool:
    """Whether words of these cells turn up in the same rows' text, more than in other rows'."""
    both = pa.table([as_text(values[:5_000]), text[:5_000]], ["cell", "text"]).drop_null()[:500]
    cells, texts = ([set(words(value[:2_000])) for value in column.to_pylist()] for column in both.columns)
    own, others = (
        sum(len(a & b) for a, b in zip(cells, shifted, strict=True)) for shifted in (texts, texts[1:] + texts[:1])
    )
    return own - others > 0.02 * len(cells)


def _fit_codec(column: Column, kind: str, values: pa.Array, target: bool, recipe: Recipe) -> Codec:
    if kind == "text":
        return TextCodec(
            hashed_features=recipe.architecture.text_size if recipe.reading.hashed_text and not target else 0
        )
    if kind == "category":
        return CategoryCodec.fit(Labels.fit(values) if column.labels is None else column.labels)
    return NumberCodec.fit(values, is_time=kind == "time")


def _fit_tokenizer(
    columns: list[EncodedColumn], known: Mapping[str, pa.Array], recipe: Recipe
) -> Subwords | WholeWords | None:
    """Also sets how much of each column is read, and what each text target looks like."""
    worded = [column for column in columns if column.read_tokens or (column.target and column.kind == "text")]
    if not worded:
        return None
    samples = [as_text(known[column.name].drop_null()[:TOKENIZER_ROWS]) for column in worded]
    corpus = pc.utf8_slice_codeunits(pa.concat_arrays(samples), 0, 1_000)
    characters = pc.sum(pc.utf8_length(corpus)).as_py()
    # A piece must be seen often enough to be learned.
    size = (
        min(recipe.reading.vocabulary, round(3 * characters**0.5))
        if recipe.reading.read_tokens
        else recipe.reading.vocabulary
    )
    tokenizer = TOKENIZERS[recipe.reading.tokenizer].fit(corpus, size)
    for column, sample in zip(worded, samples, strict=True):
        tokens = tokenizer.encode(sample[:2_000], MAX_WRITTEN_TOKENS + 1)
        if column.target and isinstance(column.codec, TextCodec):
            if np.median(tokens.lengths) > MAX_WRITTEN_TOKENS:
                raise UnlearnableColumn(
                    column.name,
                    f"Most texts of column {column.name!r} are longer than the {MAX_WRITTEN_TOKENS} tokens that a fill can have. "
                    "Shorten them, or name other targets.",
                )
            column.codec.mean_tokens = float(tokens.lengths.mean())
            column.codec.long_tokens = int(min(np.quantile(tokens.lengths, 0.99), 0.9 * MAX_WRITTEN_TOKENS))
            column.codec.loop_tokens = shortest_unrepeated_run(tokens)
        column.read_tokens = min(column.read_tokens, 2 * int(tokens.lengths.max()) + 8)
    # The longest cells give way first when a row has too many words.
    needs = [column.read_tokens for column in worded]
    limit = max(n for n in range(4, 129) if n == 4 or np.minimum(needs, n).sum() <= max(ROW_TOKENS, 16 * len(needs)))
    for column in worded:
        column.read_tokens = min(column.read_tokens, limit)
    return tokenizer
