"""Texts as flat arrays of tokens, and what every tokenizer shares."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....stored import Stored
from ....table.values import TEXT, matches
from ....table.words import UNSPACED
from ..network.shapes import BOUNDARY, CASES
from .spans import Outlines

SPECIAL_TOKENS = 3  # padding, boundary, unknown
VOCABULARY_BLOCK = 64  # sampling picks a block of tokens, then a token within it


def ranks_within(lengths: np.ndarray) -> np.ndarray:
    """[2, 0, 3] becomes [0, 1, 0, 1, 2]."""
    return np.asarray(np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths))


def sum_runs(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    upto, ends = np.concatenate([[0], values.cumsum()]), lengths.cumsum()
    return np.asarray(upto[ends] - upto[ends - lengths])


class Tokens(NamedTuple):
    """Many texts end to end. A token is `piece * CASES + case`."""

    flat: np.ndarray
    lengths: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        return np.asarray(self.lengths.cumsum() - self.lengths)

    @property
    def pieces(self) -> np.ndarray:
        return self.flat // CASES

    def take(self, rows: np.ndarray, limit: int | None = None) -> "Tokens":
        lengths = self.lengths[rows].clip(max=limit) if limit else self.lengths[rows]
        return Tokens(self.flat[np.repeat(self.starts[rows], lengths) + ranks_within(lengths)], lengths)


class Tokenizer(Stored):
    def encode(self, texts: pa.Array, limit: int) -> Tokens:
        """At most `limit` tokens of each text, and none for NULL."""
        raise NotImplementedError

    def spellings(self) -> list[bytes]:
        """The UTF-8 bytes of every token, special ones empty."""
        raise NotImplementedError

    @cached_property
    def surfaces(self) -> pa.Array:
        return pa.array(self.spellings(), pa.large_binary())

    @cached_property
    def pieces(self) -> pa.Array:
        return pa.array([piece.decode(errors="replace") for piece in self.surfaces.to_pylist()[::CASES]], TEXT)

    @property
    def size(self) -> int:
        return -(-len(self.pieces) // VOCABULARY_BLOCK) * VOCABULARY_BLOCK

    @cached_property
    def piece_masks(self) -> np.ndarray:
        """[4, size]: whether a piece may be written, is part of a word, can go on with one, and may repeat."""
        pieces = self.pieces
        writable = matches(pieces, r"^[^\x00-\x08\x0b\x0c\x0e-\x1f\x7f]+$") | (np.arange(len(pieces)) == BOUNDARY)
        joins = matches(pieces, r"^[\p{L}\p{M}\p{N}]") & ~matches(pieces, f"^[{UNSPACED}]")
        masks = [writable, matches(pieces, r"[\p{L}\p{M}\p{N}]"), joins, matches(pieces, "^([0-9]+|\ufffd)$")]
        return np.pad(masks, ((0, 0), (0, self.size - len(pieces))))

    @cached_property
    def outlines(self) -> Outlines:
        return Outlines.of(self.pieces.to_pylist() + [""] * (self.size - len(self.pieces)))

    def decode(self, tokens: Tokens) -> pa.Array:
        lists = pa.LargeListArray.from_arrays(np.r_[0, tokens.lengths.cumsum()], self.surfaces.take(tokens.flat))
        joined = pc.binary_join(lists, pa.scalar(b"", pa.large_binary())).to_pylist()
        # A model can end a character's bytes early, and Arrow has no lenient decoder.
        return pc.utf8_trim_whitespace(pa.array([text.decode(errors="ignore") for text in joined], TEXT))
