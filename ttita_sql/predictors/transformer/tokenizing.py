"""Fits the tokenizer, and with it how much of each column is read and how long a text target's fills may be."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import UnlearnableColumn
from ...table.values import as_text
from .layout import EncodedColumn
from .network.shapes import MAX_READ_TOKENS
from .recipe import Reading
from .text.codec import MAX_WRITTEN_TOKENS, TextCodec
from .text.subwords import Subwords
from .text.whole_words import WholeWords

TOKENIZERS: dict[str, type[Subwords | WholeWords]] = {"subwords": Subwords, "words": WholeWords}
FITTED_ROWS, FITTED_CHARACTERS = 20_000, 1_000
MEASURED_ROWS = 2_000
SPARE_TOKENS = 8  # a new cell is read up to twice the length of the longest measured one, and this much more
ROW_TOKENS = 256  # are read of a row, unless that leaves its cells fewer than CELL_TOKENS each
CELL_TOKENS = 16


def fit_tokenizer(
    columns: list[EncodedColumn], values: Mapping[str, pa.Array], reading: Reading
) -> Subwords | WholeWords | None:
    """Also sets the columns' `read_tokens`, and the codecs of those that are written."""
    worded = [column for column in columns if column.read_tokens or column.is_written]
    if not worded:
        return None
    samples = [as_text(values[column.name].drop_null()[:FITTED_ROWS]) for column in worded]
    corpus = pc.utf8_slice_codeunits(pa.concat_arrays(samples), 0, FITTED_CHARACTERS)
    tokenizer = TOKENIZERS[reading.tokenizer].fit(corpus, reading.vocabulary)
    for column, sample in zip(worded, samples, strict=True):
        tokens = tokenizer.encode(sample[:MEASURED_ROWS], MAX_WRITTEN_TOKENS + 1)
        if column.is_written:
            _require_writable(column.name, tokens.lengths)
            column.codec = TextCodec.of_target(tokens)
        column.read_tokens = min(column.read_tokens, 2 * int(tokens.lengths.max()) + SPARE_TOKENS)
    limit = _fair_limit([column.read_tokens for column in worded])
    for column in worded:
        column.read_tokens = min(column.read_tokens, limit)
    return tokenizer


def _require_writable(name: str, lengths: np.ndarray) -> None:
    if np.median(lengths) > MAX_WRITTEN_TOKENS:
        raise UnlearnableColumn(
            name,
            f"Most texts of column {name!r} are longer than the {MAX_WRITTEN_TOKENS} tokens that a fill can have. "
            "Shorten them, or name other targets.",
        )


def _fair_limit(needs: list[int]) -> int:
    """The most tokens of any one cell. The longest cells give way first when a row has too many."""
    budget = max(ROW_TOKENS, CELL_TOKENS * len(needs))
    return max(limit for limit in range(MAX_READ_TOKENS + 1) if np.minimum(needs, limit).sum() <= budget)
