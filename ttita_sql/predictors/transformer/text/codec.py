"""Text columns. Their tokens travel separately, since any kind of column may be read as words."""

from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pyarrow as pa

from ....stored import Stored
from ....table.hashing import mix
from ....table.values import as_text
from ...wording import Phrasebook, Wording, WordModel
from ..network.shapes import ColumnShape
from .grammar import Grammar
from .tokens import Tokens, ranks_within

if TYPE_CHECKING:
    import torch

    from .constraining import Tables

MAX_WRITTEN_TOKENS = 512
LONGEST_USUAL = int(0.9 * MAX_WRITTEN_TOKENS)  # leaves a fill some tokens in which to end
REPEATING_SHARE = 0.1  # a run that no more of the real texts repeat is a loop
TRIED_RUNS, LONG_RUN = range(2, 17), 32  # in tokens. The latter is the loop of texts that repeat all the former.


def shortest_unrepeated_run(tokens: Tokens) -> int:
    """The shortest run of tokens that hardly any real text of this column holds twice."""
    rows = np.repeat(np.arange(len(tokens.lengths)), tokens.lengths)
    position = ranks_within(tokens.lengths)
    pieces = tokens.pieces.astype(np.uint64)
    runs = mix(pieces)
    for length in TRIED_RUNS:
        runs = mix(np.roll(runs, 1), pieces)
        whole = position >= length - 1
        _, first, counts = np.unique(mix(runs[whole], rows[whole]), return_index=True, return_counts=True)
        repeating = len(np.unique(rows[whole][first[counts > 1]]))
        if repeating <= REPEATING_SHARE * len(tokens.lengths):
            return length
    return LONG_RUN


class TextCodec(Stored, tag="text"):
    head: ClassVar[str] = "text"
    hashed_features: int = 0  # the TTITA paper reads text as hashed character n-grams
    # The rest describes a target.
    mean_tokens: float = 0
    long_tokens: int = 0  # 99% of real texts are no longer
    loop_tokens: int = 0  # a fill may not hold a run of this many tokens twice
    # A published model has neither, and nor has one of format 1. They write whatever the network finds likely.
    wording: Wording | None = None
    grammar: Grammar | None = None
    candidate_share: float = 1  # the candidates that the network writes, as a multiple of those that an effort asks for
    least_floor: float = 0  # see `Search.floor`
    word_model: WordModel | None = None  # also None where lookalikes give the second opinion
    steering: float = 0  # how strongly the word model tilts sampling
    phrasebook: Phrasebook | None = None

    @classmethod
    def of_target(cls, tokens: Tokens) -> "TextCodec":
        return cls(
            mean_tokens=float(tokens.lengths.mean()),
            long_tokens=min(int(np.quantile(tokens.lengths, 0.99)), LONGEST_USUAL),
            loop_tokens=shortest_unrepeated_run(tokens),
        )

    @property
    def token_limit(self) -> int:
        """Where a fill is cut off. That leaves room to end a text that is as long as the longest real ones."""
        return min(MAX_WRITTEN_TOKENS, self.long_tokens * 3 // 2 + 16)

    @cached_property
    def grammar_tables(self) -> dict["torch.device", "Tables"]:
        """The grammar on each device where it has been used."""
        return {}

    def shape(self, target: bool) -> ColumnShape:
        return ColumnShape(self.head if target else None, features=self.hashed_features)

    def encode(self, known: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        codes = np.full(len(known), -1)
        if not (self.hashed_features and len(known)):
            return codes, np.empty((len(known), self.hashed_features))
        from sklearn.feature_extraction.text import HashingVectorizer  # takes a second to import

        vectorizer = HashingVectorizer(analyzer="char", ngram_range=(1, 5), n_features=self.hashed_features)
        return codes, vectorizer.transform(as_text(known).fill_null("").to_pylist()).toarray()
