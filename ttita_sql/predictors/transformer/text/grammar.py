"""A column's wording in terms of pieces, so that decoding can keep to it token by token."""

from typing import NamedTuple, Self

import numpy as np

from ....stored import Stored
from ....table.garbling import CLOSERS, ODD_EXPECTED, ODD_SHARE, STOP, STOP_MARKS, Usage, odd_pairs, open_brackets
from ...wording import Wording
from ..network.shapes import BOUNDARY, CASES
from .tokens import Tokenizer, Tokens

ROOT = 0
COMMON_PIECES = 64
MAX_BRACKET_STATES = 64  # enough for three kinds of bracket nested three deep


class Grammar(Stored):
    # A trie of the spans that any row may use. Edge i leads to node i + 1, and is named parent node * V + piece.
    edges: np.ndarray
    is_whole: np.ndarray  # [nodes] a span may end here
    followers: np.ndarray  # [F] common pieces, and those that end a sentence
    is_odd: np.ndarray  # [V, F] the follower does not come after this piece

    @classmethod
    def fit(cls, wording: Wording, tokenizer: Tokenizer, texts: Tokens) -> Self:
        pieces = np.r_[np.insert(texts.pieces, texts.starts, BOUNDARY), BOUNDARY]
        edges, is_whole = _trie(_free_spans(wording, tokenizer, pieces), tokenizer.size)
        return cls(edges, is_whole, *_odd_followers(wording.usage, tokenizer, pieces))


def _free_spans(wording: Wording, tokenizer: Tokenizer, pieces: np.ndarray) -> list[tuple[int, ...]]:
    """The spans of the known texts that need no support from the row."""
    starts, listed = np.flatnonzero(tokenizer.outlines.span_starts(pieces)).tolist(), pieces.tolist()
    spans = sorted({tuple(listed[start:end]) for start, end in zip(starts, [*starts[1:], len(listed)], strict=True)})
    spelled = tokenizer.decode(Tokens(np.concatenate(spans) * CASES, np.array([len(span) for span in spans])))
    return [span for span, text in zip(spans, spelled.to_pylist(), strict=True) if not wording.words_to_support(text)]


def _trie(spans: list[tuple[int, ...]], vocabulary: int) -> tuple[np.ndarray, np.ndarray]:
    # Numbering the prefixes by length, and then in order, leaves the edges sorted for a binary search.
    prefixes = sorted({span[:end] for span in spans for end in range(len(span) + 1)}, key=lambda p: (len(p), p))
    nodes, whole = {prefix: node for node, prefix in enumerate(prefixes)}, set(spans)
    edges = [nodes[prefix[:-1]] * vocabulary + prefix[-1] for prefix in prefixes[1:]]
    return np.array(edges, np.int64), np.array([prefix in whole for prefix in prefixes])


def _odd_followers(usage: Usage, tokenizer: Tokenizer, pieces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    spelled, counts = tokenizer.pieces.to_pylist(), np.bincount(pieces)
    stops = [
        BOUNDARY,
        *(i for i in np.flatnonzero(counts).tolist() if spelled[i].strip().startswith(tuple(STOP_MARKS))),
    ]
    followers = np.union1d(stops, np.argsort(-counts, kind="stable")[:COMMON_PIECES])
    is_odd = np.zeros((tokenizer.size, len(followers)), bool)
    is_odd[: len(counts)] = odd_pairs(pieces, followers, ODD_EXPECTED, ODD_SHARE)
    is_stop, is_end = np.isin(followers, stops), followers == BOUNDARY
    for i, piece in enumerate(spelled):
        if piece.startswith(" ") and STOP in usage.never_before.get(piece[1:], ()) and piece[1:] != STOP:
            is_odd[i] |= is_stop
        if not usage.may_end_with(piece):
            is_odd[i] |= is_end
    return followers, is_odd


class Brackets(NamedTuple):
    """An automaton whose states are the brackets that are open. In state 0 none is."""

    next_states: np.ndarray  # [states, V], with -1 for a piece that may not come
    closers: np.ndarray  # [states] the piece that closes the innermost bracket, or the text if there is none

    @classmethod
    def of(cls, usage: Usage, tokenizer: Tokenizer) -> Self:
        spelled = tokenizer.pieces.to_pylist()
        marks = {*CLOSERS, *CLOSERS.values()}
        marked = {i: piece for i, piece in enumerate(spelled) if not marks.isdisjoint(piece)}
        closers = {opener: spelled.index(CLOSERS[opener]) for opener in usage.openers if CLOSERS[opener] in spelled}
        states, rows = [""], []
        for state, opened in enumerate(states):  # grows while it is read
            row = np.full(tokenizer.size, state)
            row[BOUNDARY] = -1 if opened else 0
            for i, piece in marked.items():
                # A straight quote that follows another piece directly opens nothing, just as after a digit.
                after = open_brackets("0" + piece, usage.openers, opened)
                if after and after not in states and set(after) <= set(closers) and len(states) < MAX_BRACKET_STATES:
                    states.append(after)
                row[i] = states.index(after) if after in states else -1
            rows.append(row)
        return cls(np.array(rows), np.array([closers[opened[-1]] if opened else BOUNDARY for opened in states]))
