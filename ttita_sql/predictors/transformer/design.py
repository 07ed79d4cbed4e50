"""Fits the codecs and the tokenizer: how the network will see each column."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import TtitaError
from ...imputer.selection import Selection
from ...table.metrics import main_score
from ...table.privacy import keep_own_details
from ...table.profile import ColumnProfile
from ...table.series import Timeline
from ...table.values import as_text, most_common, to_mask, without_blanks
from ...table.words import words
from .category import MAX_LABELS, CategoryCodec
from .layout import TOKENIZERS, Codec, Column, Layout
from .number import NumberCodec
from .panel import Panel
from .recipe import Recipe
from .text.codec import MAX_WRITTEN_TOKENS, TextCodec, shortest_unrepeated_run
from .text.lookalikes import MAX_DONORS, Lookalikes, term_matrix
from .text.subwords import Subwords
from .text.whole_words import WholeWords

LABEL_TOKENS = 32
ROW_TOKENS = 256
TOKENIZER_ROWS = 20_000
MIN_ROWS_PER_EMBEDDED_ENTITY = 50  # with fewer, an entity's own waves say more than an embedding can learn


def training_values(selection: Selection, rows: np.ndarray) -> dict[str, pa.Array]:
    """The cells to learn from. Text targets lose the private details that their own row does not explain."""
    known = {name: profile.known.take(rows) for name, profile in selection.profiles.items()}
    for name in selection.targets:
        if selection.profiles[name].kind == "text":
            known[name] = without_blanks(
                keep_own_details(known[name], [v for other, v in known.items() if other != name])
            )
            if len(known[name]) - known[name].null_count < 10:
                raise TtitaError(
                    f"Column {name!r} holds little but addresses and long numbers, which are never generated."
                )
    return known


def design_layout(
    selection: Selection, known: dict[str, pa.Array], recipe: Recipe, timeline: Timeline | None
) -> Layout:
    texts = [known[name] for name in selection.targets if selection.profiles[name].kind == "text"]
    columns = []
    for name, profile in selection.profiles.items():
        target, values = name in selection.targets, known[name]
        if values.null_count == len(values):
            continue
        kind, read_tokens = _reading(profile, values, texts, recipe, selection, timeline)
        if kind is not None:
            codes = selection.missing_values.get(name, [])
            columns.append(
                Column(name, kind, _fit_codec(name, kind, values, target, recipe), target, read_tokens, codes)
            )
    if not recipe.joint and not selection.panel and all(column.target for column in columns):
        raise TtitaError("This preset needs an input column that is not a target. Name the targets.")
    if len(columns) == 1 or not recipe.joint:
        for column in columns:
            column.read_tokens *= not column.target
    panel = Panel.fit(*selection.panel, timeline) if selection.panel and timeline else None
    layout = Layout(columns, _fit_tokenizer(columns, known, recipe), panel)
    if recipe.lookalikes and layout.worded_inputs:
        for index in layout.targets("text"):
            columns[index].lookalikes = _fit_lookalikes(layout, known, columns[index].name)
    return layout


def _fit_lookalikes(layout: Layout, known: dict[str, pa.Array], target: str) -> Lookalikes | None:
    """None unless similar rows' texts overlap well, and far better than any two rows' do."""
    assert layout.tokenizer is not None
    donors = np.flatnonzero(to_mask(known[target].is_valid()))[:MAX_DONORS]
    terms = term_matrix(layout.tokenizer, [known[layout.columns[i].name].take(donors) for i in layout.worded_inputs])
    texts = pc.utf8_slice_codeunits(known[target].take(donors), 0, 1_000)
    lookalikes, tried = Lookalikes.fit(terms, texts), texts[:500]
    near, far = (
        main_score("text", each, tried)[1].value for each in (lookalikes.nearest(terms[:500], tried)[0], tried[::-1])
    )
    return lookalikes if near > max(0.3, 3 * far) else None


def _reading(
    profile: ColumnProfile,
    values: pa.Array,
    texts: list[pa.Array],
    recipe: Recipe,
    selection: Selection,
    timeline: Timeline | None,
) -> tuple[str | None, int]:
    """The kind that the network reads a column as, if any, and how many of its tokens."""
    kind: str | None = profile.kind
    if selection.panel and timeline and profile.name in selection.panel:
        if profile.name == selection.panel[1]:
            return "time" if kind == "time" else "number", 0
        long_series = len(values) >= MIN_ROWS_PER_EMBEDDED_ENTITY * len(np.unique(timeline.entities))
        return "category" if long_series else None, 0
    if kind in ("text", "other"):
        return "text", recipe.read_tokens
    quoted = any(_is_quoted(values, text) for text in texts)
    if kind == "key":
        kind = "category" if profile.repeats else "text" if quoted else None
    elif kind == "category" and not quoted:
        # Many labels of several words share those words, which an embedding per label cannot know.
        labels = profile.counted[0]
        spaces = pc.mean(pc.count_substring(labels, " ")).as_py()
        quoted = spaces >= 1 and len(labels) >= 100 and bool(texts or profile.name not in selection.targets)
    return kind, min(LABEL_TOKENS, recipe.read_tokens) if quoted else 0


def _is_quoted(values: pa.Array, text: pa.Array) -> bool:
    """Whether words of these cells turn up in the same rows' text, more than in other rows'."""
    both = pa.table([as_text(values[:5_000]), text[:5_000]], ["cell", "text"]).drop_null()[:500]
    cells, texts = ([set(words(value[:2_000])) for value in column.to_pylist()] for column in both.columns)
    own, others = (
        sum(len(a & b) for a, b in zip(cells, shifted, strict=True)) for shifted in (texts, texts[1:] + texts[:1])
    )
    return own - others > 0.02 * len(cells)


def _fit_codec(name: str, kind: str, values: pa.Array, target: bool, recipe: Recipe) -> Codec:
    if kind == "text":
        return TextCodec(hashed_features=recipe.architecture.text_size * (recipe.hashed_text and not target))
    if kind != "category":
        return NumberCodec.fit(values, is_time=kind == "time")
    codec = CategoryCodec.fit(values, target)
    if len(codec.labels) > MAX_LABELS:
        raise TtitaError(f"Column {name!r} has {len(codec.labels):,} labels, and a category can have {MAX_LABELS:,}.")
    return codec


def _fit_tokenizer(columns: list[Column], known: dict[str, pa.Array], recipe: Recipe) -> Subwords | WholeWords | None:
    """Also sets how much of each column is read, and what each text target looks like."""
    worded = [column for column in columns if column.read_tokens or (column.target and column.kind == "text")]
    if not worded:
        return None
    samples = [as_text(known[column.name].drop_null()[:TOKENIZER_ROWS]) for column in worded]
    corpus = pc.utf8_slice_codeunits(pa.concat_arrays(samples), 0, 1_000)
    characters = pc.sum(pc.utf8_length(corpus)).as_py()
    # A piece must be seen often enough to be learned.
    size = min(recipe.vocabulary, round(3 * characters**0.5)) if recipe.read_tokens else recipe.vocabulary
    tokenizer = TOKENIZERS[recipe.tokenizer].fit(corpus, size)
    for column, sample in zip(worded, samples, strict=True):
        tokens = tokenizer.encode(sample[:2_000], MAX_WRITTEN_TOKENS + 1)
        if column.target and isinstance(column.codec, TextCodec):
            if np.median(tokens.lengths) > MAX_WRITTEN_TOKENS:
                raise TtitaError(
                    f"Most texts of column {column.name!r} are longer than the {MAX_WRITTEN_TOKENS} tokens that a fill can have. "
                    "Shorten them, or name other targets."
                )
            column.codec.mean_tokens = float(tokens.lengths.mean())
            column.codec.long_tokens = int(min(np.quantile(tokens.lengths, 0.99), 0.9 * MAX_WRITTEN_TOKENS))
            column.codec.loop_tokens = shortest_unrepeated_run(tokens)
            shareable = without_blanks(keep_own_details(most_common(sample)[0][:100], [])).drop_null()
            column.codec.commonest = shareable[0].as_py() if len(shareable) else ""
        column.read_tokens = min(column.read_tokens, 2 * int(tokens.lengths.max()) + 8)
    # The longest cells give way first when a row has too many words.
    needs = [column.read_tokens for column in worded]
    limit = max(n for n in range(4, 129) if n == 4 or np.minimum(needs, n).sum() <= max(ROW_TOKENS, 16 * len(needs)))
    for column in worded:
        column.read_tokens = min(column.read_tokens, limit)
    return tokenizer
