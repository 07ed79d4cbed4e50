"""The TTITA paper's tokenizer: lower-cased words and punctuation from a capped vocabulary."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....table.values import TEXT, most_common
from ..network.shapes import CASES
from .tokens import SPECIAL_TOKENS, Tokenizer, Tokens

UNKNOWN = SPECIAL_TOKENS - 1
PUNCTUATION = "'.,()!?"


def split_words(texts: pa.Array) -> pa.Array:
    spaced = pc.replace_substring_regex(pc.utf8_lower(texts), f"([{PUNCTUATION}])", r" \1 ")
    return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(pc.replace_substring_regex(spaced, '[";:]', " ")))


class WholeWords(Tokenizer, tag="words"):
    words: list[str]

    @classmethod
    def fit(cls, texts: pa.Array, size: int) -> "WholeWords":
        return cls(most_common(split_words(texts).flatten())[0][:size].to_pylist())

    def spellings(self) -> list[bytes]:
        spelled = [b""] * SPECIAL_TOKENS + [(word if word in ".,)!?" else " " + word).encode() for word in self.words]
        return [word for word in spelled for _ in range(CASES)]

    def encode(self, texts: pa.Array, limit: int) -> Tokens:
        split = pc.list_slice(split_words(texts), 0, limit)
        found = pc.index_in(split.flatten(), pa.array(self.words, TEXT)).fill_null(UNKNOWN - SPECIAL_TOKENS).to_numpy()
        lengths = pc.list_value_length(split).fill_null(0).to_numpy().astype(np.int64)
        return Tokens((found + SPECIAL_TOKENS) * CASES, lengths)
