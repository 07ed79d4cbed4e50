"""Keeps decoding to a column's grammar: whole words from its lexicon or the row, closed brackets and proper endings."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..network.kernels import rows_at_a_time
from ..network.shapes import BOUNDARY, PADDING, Words
from .codec import TextCodec
from .grammar import ROOT, Brackets
from .repetition import LEAST_WEIGHT
from .spans import Outlines
from .tokens import Tokenizer

# Not zero, so that a span which has no other way to go on can still be finished.
BRACKET_FACTOR = 1e-6
ODD_FOLLOWER_FACTOR = 1e-3
# What may come next, apart from the rest of a span.
NO_NEW_SPAN, NO_LETTER, ANY_SPAN = range(3)


class Position(NamedTuple):
    """Where each branch stands in the grammar."""

    nodes: Tensor  # [N] in the trie, or the root if the current span is not in it
    copying: Tensor  # [N, W] the row's pieces up to which the current span copies one of the row's
    is_whole: Tensor  # [N] the current span may end here
    brackets: Tensor  # [N] the state of the automaton


class Tables(NamedTuple):
    """A column's grammar on a device."""

    edges: Tensor  # [nodes - 1] with one more at the end that matches nothing
    is_whole: Tensor  # [nodes]
    children: Tensor  # [nodes, most children] the pieces that go on from each node but the root, and then padding
    starts_with_letter: Tensor  # [V]
    ends_with_letter: Tensor  # [V]
    followers: Tensor  # [F]
    follower_factors: Tensor  # [V, F]
    next_brackets: Tensor  # [states, V]
    closers: Tensor  # [states]
    bracket_factors: Tensor  # [states, V]
    start_factors: Tensor  # [3 * states, V] of starting a span of the lexicon, by what may come next and by state

    @classmethod
    def of(cls, codec: TextCodec, tokenizer: Tokenizer, device: torch.device) -> Self:
        grammar, wording, outlines = codec.grammar, codec.wording, tokenizer.outlines
        assert grammar is not None and wording is not None
        parents, pieces = np.divmod(grammar.edges, tokenizer.size)
        ranks, inner = np.arange(len(parents)) - np.searchsorted(parents, parents), parents != ROOT
        children = np.full((len(grammar.is_whole), ranks[inner].max(initial=0) + 1), PADDING, np.int32)
        children[parents[inner], ranks[inner]] = pieces[inner]
        starts = np.isin(np.arange(tokenizer.size), pieces[~inner])
        may_start = np.stack([np.zeros_like(starts), starts & ~outlines.starts_with_letter, starts])
        brackets = Brackets.of(wording.usage, tokenizer)
        is_allowed, states = brackets.next_states >= 0, np.arange(len(brackets.closers))
        bracket_factors = np.where(is_allowed, 1, BRACKET_FACTOR).astype(np.float32)
        arrays = (
            np.r_[grammar.edges, np.iinfo(np.int64).max],
            grammar.is_whole,
            children,
            outlines.starts_with_letter,
            outlines.ends_with_letter,
            grammar.followers,
            np.where(grammar.is_odd, ODD_FOLLOWER_FACTOR, 1).astype(np.float32),
            np.where(is_allowed, brackets.next_states, states[:, None]),
            brackets.closers,
            bracket_factors,
            (may_start[:, None] * bracket_factors).reshape(-1, tokenizer.size),
        )
        return cls(*(torch.tensor(array, device=device) for array in arrays))

    def child(self, nodes: Tensor, pieces: Tensor) -> Tensor:
        """The root where there is none."""
        edges = nodes * len(self.starts_with_letter) + pieces
        found = torch.searchsorted(self.edges, edges)
        return torch.where(self.edges[found] == edges, found + 1, ROOT)


class RowSpans(NamedTuple):
    """The spans that each row of a batch supports."""

    pieces: Tensor  # [B, W]
    first_pieces: Tensor  # [B, W] the same, with padding wherever no such span starts
    goes_on: Tensor  # [B, W] the next piece belongs to the same span

    @classmethod
    def of(cls, words: Words, is_withheld: np.ndarray, outlines: Outlines) -> Self:
        """A span with a piece that `is_withheld` [B, W] is left out."""
        pieces = words.tokens.cpu().numpy()
        starts = outlines.span_starts(pieces.ravel())
        is_left_out = np.logical_or.reduceat(is_withheld.ravel(), np.flatnonzero(starts))[starts.cumsum() - 1]
        is_first = (starts & ~is_left_out).reshape(pieces.shape) & (pieces != BOUNDARY)
        arrays = np.where(is_first, pieces, PADDING), ~np.roll(starts, -1).reshape(pieces.shape)
        return cls(words.tokens, *(torch.from_numpy(array).to(words.tokens.device) for array in arrays))


class Constraints(NamedTuple):
    tables: Tables
    spans: RowSpans

    def start(self) -> Position:
        roots = torch.full_like(self.spans.pieces[:, 0], ROOT)
        is_whole = torch.ones_like(roots, dtype=torch.bool)
        return Position(roots, torch.zeros_like(self.spans.goes_on), is_whole, torch.zeros_like(roots))

    def advance(self, position: Position, pieces: Tensor, rows: Tensor) -> Position:
        """The position after the latest of each branch's pieces [N, 2 or more]. Its row of the batch is in `rows`."""
        tables, previous, latest = self.tables, pieces[:, -2], pieces[:, -1]
        row_pieces, first_pieces, goes_on = (part.index_select(0, rows) for part in self.spans)
        # The piece may go on with the current span, or start another. A full stop after a digit may do both.
        is_new = position.is_whole & ~(tables.ends_with_letter[previous] & tables.starts_with_letter[latest])
        continued = torch.where(position.nodes == ROOT, ROOT, tables.child(position.nodes, latest))
        started = torch.where(is_new, tables.child(torch.full_like(latest, ROOT), latest), ROOT)
        copying = F.pad(position.copying & goes_on, (1, -1)) & (row_pieces == latest[:, None])
        copying |= first_pieces == torch.where(is_new, latest, -1)[:, None]
        is_whole = tables.is_whole[continued] | tables.is_whole[started] | (copying & ~goes_on).any(1)
        nodes = torch.where(continued == ROOT, started, continued)
        return Position(nodes, copying, is_whole, tables.next_brackets[position.brackets, latest])

    def apply(self, weights: Tensor, position: Position, latest: Tensor, rows: Tensor) -> None:
        """Zeroes or lowers the weights [N, V] of the pieces that should not come next."""
        tables = self.tables
        row_pieces, first_pieces, goes_on = (part.index_select(0, rows) for part in self.spans)
        # Where the network would end the text within brackets, it closes them instead.
        ending = weights[:, BOUNDARY, None] * (position.brackets != 0)[:, None]
        weights.scatter_add_(1, tables.closers[position.brackets, None], ending)

        # The few pieces that go on with a span, or start one of the row's, are set aside while the rest is masked.
        copied = row_pieces[:, 1:] * (position.copying & goes_on)[:, :-1]
        continuing = torch.cat([tables.children.index_select(0, position.nodes).long(), copied], 1)
        continuing_weights = self._bracketed(weights.gather(1, continuing) + LEAST_WEIGHT, position, continuing)
        followers = tables.followers.expand(len(weights), -1)
        weights.scatter_(1, followers, weights.gather(1, followers) * tables.follower_factors.index_select(0, latest))
        follows_letter = tables.ends_with_letter[latest]
        may_start = position.is_whole[:, None] & ~(
            follows_letter[:, None] & tables.starts_with_letter.take(first_pieces)
        )
        starting = first_pieces * may_start
        starting_weights = self._bracketed(weights.gather(1, starting), position, starting)

        what_next = torch.where(position.is_whole, torch.where(follows_letter, NO_LETTER, ANY_SPAN), NO_NEW_SPAN)
        situations, size = what_next * len(tables.closers) + position.brackets, rows_at_a_time(weights)
        for part, own_situations in zip(weights.split(size), situations.split(size), strict=True):
            part.mul_(tables.start_factors.index_select(0, own_situations))
        weights.scatter_(1, starting, starting_weights).scatter_(1, continuing, continuing_weights)

    def _bracketed(self, weights: Tensor, position: Position, pieces: Tensor) -> Tensor:
        factors = self.tables.bracket_factors
        return weights * factors.take(position.brackets[:, None] * factors.shape[1] + pieces)
