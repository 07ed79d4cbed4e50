"""For a text that is missing, the texts of the most similar training rows, which are called donors.

A donor's text is stored as a template, with a slot wherever it quotes a cell of its own row. So a lookalike carries
the brand and model number of the row that borrows it. The network reads the one that agrees most with the others.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import field

from ....stored import Stored
from ....table.garbling import spelled_words
from ....table.hashing import hash_rows
from ....table.values import TEXT
from ...wording.templates import filled, slots_of
from .similarity import Columns, Similarity
from .tokens import Tokenizer

VOTERS = 8
VOTE_SHARPNESS = 10  # a donor that is 0.1 less alike than the nearest has 1/e of its vote
SAME_THING = 60  # from this likeness on, two rows mostly list one thing
LIKENESS_LEVELS = (35, SAME_THING)
OVERLAP_DIGITS = 4  # rounding makes texts with the same words tie, so that the first and likeliest one wins

Ballot = list[tuple[str, float]]  # texts, each with its share of the vote


class Borrowed(NamedTuple):
    """By row."""

    texts: pa.Array  # the one that agrees most with the others, or NULL where no donor is alike at all
    likeness: np.ndarray  # of the nearest donor, from 0 to 100
    ballots: list[Ballot]


def voted_overlaps(texts: Sequence[str], ballot: Ballot) -> list[float]:
    """Each text's expected overlap with the true one, if that has each word with the chance that the ballot gives it."""
    words = {text: dict.fromkeys(spelled_words(text)) for text in {*texts, *(text for text, _ in ballot)}}
    votes: dict[str, float] = defaultdict(float)
    for text, share in ballot:
        for word in words[text]:
            votes[word] += share
    length = sum(votes.values())
    overlaps = (2 * sum(votes[word] for word in words[text]) / max(1, len(words[text]) + length) for text in texts)
    return [round(overlap, OVERLAP_DIGITS) for overlap in overlaps]


def _most_agreeable(ballot: Ballot) -> str | None:
    texts = [text for text, _ in ballot]
    return texts[np.argmax(voted_overlaps(texts, ballot))] if texts else None


class Lookalikes(Stored):
    templates: list[str]
    similarity: Similarity
    slots: list[str] = field(default_factory=list)  # the column of each
    voters: int = 1
    row_hashes: np.ndarray | None = None  # of each donor's slot columns and text, by which it never finds itself

    def nearest(self, tokenizer: Tokenizer, cells: Columns, own_texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """As `Similarity.search`, but a row that is a donor has itself last and with no likeness."""
        donors, likeness = self.similarity.search(tokenizer, cells)
        if self.row_hashes is None or own_texts.null_count == len(own_texts):
            return donors, likeness
        is_same = self.row_hashes[donors] == row_hashes(self.slots, cells, own_texts)[:, None]
        is_itself = is_same & (is_same.cumsum(1) == 1)  # its repeats are other rows
        order = np.argsort(is_itself, kind="stable")
        return np.take_along_axis(donors, order, 1), np.take_along_axis(np.where(is_itself, 0, likeness), order, 1)

    def adapted(self, cells: Columns, donors: np.ndarray) -> list[list[str]]:
        """The texts of each row's donors [rows, some], with the row's own cells in their slots."""
        slots = slots_of([cells[name] for name in self.slots], len(donors))
        return [
            [filled(self.templates[donor], own) for donor in listed]
            for own, listed in zip(slots, donors.tolist(), strict=True)
        ]

    def borrow(self, tokenizer: Tokenizer, cells: Columns, own_texts: pa.Array) -> Borrowed:
        donors, likeness = (part[:, : self.voters] for part in self.nearest(tokenizer, cells, own_texts))
        shares = np.exp(VOTE_SHARPNESS * likeness) * (likeness > 0)
        shares /= shares.sum(1, keepdims=True).clip(min=1)
        ballots = [
            [(text, share) for text, share in zip(texts, row_shares, strict=True) if share]
            for texts, row_shares in zip(self.adapted(cells, donors), shares.tolist(), strict=True)
        ]
        return Borrowed(pa.array(map(_most_agreeable, ballots), TEXT), np.rint(100 * likeness[:, 0]), ballots)


def row_hashes(names: Sequence[str], cells: Columns, texts: pa.Array) -> np.ndarray:
    return hash_rows([*(cells[name] for name in names), texts], len(texts)).view(np.int64)
