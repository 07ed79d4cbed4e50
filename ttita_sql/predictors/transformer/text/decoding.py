"""Writes several candidate texts for each row of a batch, token by token, over one preallocated cache.

In shape comments, A counts the unfinished candidates and N the unfinished branches (see branching.py).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..network.decoder import Decoder, Memory
from ..network.kernels import compute_dtype, lookup
from ..network.layers import Packing
from ..network.shapes import BOUNDARY, CASES
from .branching import Split, Tree
from .codec import TextCodec
from .constraining import Constraints, Position
from .repetition import block_loops, damp_stutter, extend_repeats, steer_to_end
from .sampling import Search, pick
from .vocabulary import Vocabulary

# Copying the memory of the unfinished rows pays once no more than this share of them is left.
COMPACTED_SHARE = 0.6


class Writer(NamedTuple):
    """What stays the same while a batch is written."""

    decoder: Decoder
    embedding: Tensor  # [V, D]
    vocabulary: Vocabulary
    codec: TextCodec
    search: Search
    constraints: Constraints | None


class Candidates(NamedTuple):
    tokens: Tensor  # [B, candidates, T] piece * CASES + case, with padding after the closing boundary
    chances: Tensor  # [B, candidates, T] of each token when it was chosen
    # [B, V] each piece's expected count in the true text, summed over the candidates. It adds up every step's whole
    # distribution, which is far steadier than counting the tokens that were sampled.
    expected_counts: Tensor


class History(NamedTuple):
    """What each branch remembers of its text, beside the network's cache."""

    repeats: Tensor  # [N, 1 + limit] see `extend_repeats`
    matched: Tensor  # [N, W] the row's words that equal the previous piece
    used: Tensor  # [N, W] those that equal any piece so far
    position: Position | None

    def take(self, branches: Tensor) -> "History":
        position = self.position and Position(*(part.index_select(0, branches) for part in self.position))
        repeats, matched, used = (part.index_select(0, branches) for part in (self.repeats, self.matched, self.used))
        return History(repeats, matched, used, position)


def generate(writer: Writer, memory: Memory, keys: Tensor) -> Candidates:
    """`keys` [B, candidates] seed the sampling."""
    (rows, per_row), limit, embedding = keys.shape, writer.codec.token_limit, writer.embedding
    tokens = keys.new_zeros(rows * per_row, 1 + limit)
    tokens[:, 0] = BOUNDARY * CASES
    chances, expected_counts = embedding.new_ones(rows * per_row, limit), embedding.new_zeros(rows, len(embedding))
    cache, buffer = _empty_cache(writer, rows * per_row), embedding.new_empty(rows * per_row, len(embedding))
    tree, history = Tree.start(rows, per_row, keys.device), _empty_history(writer, memory)
    for step in range(limit):
        written, sizes = tokens[tree.leaders, : step + 1], tree.sizes()
        packing = tree.packing(len(memory.condition), per_row)
        hidden = _read(writer, written[:, -1], step, memory, packing, cache[:, :, : len(sizes), :, : step + 1])
        # Each branch weighs as much as its candidates, for the expected counts. Sampling does not mind the scale.
        weights = torch.softmax(writer.decoder.logits(hidden, embedding).float(), -1, out=buffer[: len(sizes)])
        pointer = _mix_in_copies(writer, weights, sizes, hidden, written[:, -1], memory, tree, packing, history)
        expected_counts.index_add_(0, tree.leaders // per_row, weights)
        history = _restrict(writer, weights, written // CASES, tree.leaders // per_row, history)
        pieces, picked = pick(weights, tree, keys.flatten(), writer.search, step)
        cases = _choose_cases(writer, pieces, picked, hidden, pointer, memory, tree)
        tokens[tree.candidates, step + 1] = pieces * CASES + cases
        chances[tree.candidates, step] = picked / sizes[tree.branches]
        if (grown := tree.split(pieces, len(embedding))) is None:
            break
        tree, split = grown
        _move_cache(cache[..., : step + 1, :], split)
        history = history.take(split.parents)
        memory, tree = _compact(memory, tree)
    by_row = (rows, per_row, -1)
    return Candidates(tokens[:, 1 : step + 2].reshape(by_row), chances[:, : step + 1].reshape(by_row), expected_counts)


def _empty_cache(writer: Writer, candidates: int) -> Tensor:
    """[layers, 2, N, H, T, d]. In memory T comes before N, so that positions never reached are never touched."""
    decoder = writer.decoder
    shape = (len(decoder.blocks), 2, writer.codec.token_limit, candidates, decoder.heads, decoder.head_size)
    return writer.embedding.new_empty(shape, dtype=compute_dtype(writer.embedding)).permute(0, 1, 3, 4, 2, 5)


def _move_cache(cache: Tensor, split: Split) -> None:
    as_stored = cache.permute(0, 1, 4, 2, 3, 5)
    as_stored.index_copy_(3, split.moved, as_stored.index_select(3, split.parents[split.moved]))


def _empty_history(writer: Writer, memory: Memory) -> History:
    rows, words = len(memory.condition), 0 if memory.source is None else memory.source.tokens.shape[1]
    repeats = memory.condition.new_zeros(rows, 1 + writer.codec.token_limit, dtype=torch.int16)
    matched, used = memory.condition.new_zeros(2, rows, words, dtype=torch.bool)
    return History(repeats, matched, used, writer.constraints and writer.constraints.start())


def _compact(memory: Memory, tree: Tree) -> tuple[Memory, Tree]:
    unfinished, owners = tree.owners.unique(return_inverse=True)
    if len(unfinished) > COMPACTED_SHARE * len(memory.condition):
        return memory, tree
    return memory.select(unfinished), tree._replace(owners=owners)


def _read(writer: Writer, latest: Tensor, step: int, memory: Memory, packing: Packing, cache: Tensor) -> Tensor:
    """The decoder's state [N, D] after each branch's latest token."""
    inputs = writer.decoder.embed(writer.embedding, latest // CASES, latest % CASES)
    return writer.decoder(inputs, latest.new_full((1,), step), memory, packing, cache)


def _mix_in_copies(
    writer: Writer,
    weights: Tensor,
    sizes: Tensor,
    hidden: Tensor,
    latest: Tensor,
    memory: Memory,
    tree: Tree,
    packing: Packing,
    history: History,
) -> Tensor | None:
    """Scales the vocabulary's probabilities [N, V] by the branches' sizes, and adds those of copying the row's words.

    Returns the weight of copying each word, [N, W], if the decoder copies.
    """
    if memory.source is None:
        weights.mul_(sizes[:, None])
        return None
    words = memory.source.tokens[tree.owners]
    matched = words == latest[:, None] // CASES
    used = history.used.logical_or_(matched)
    pointer = writer.decoder.point(hidden, memory.source, packing, matched, history.matched, used) * sizes[:, None]
    history.matched.copy_(matched)
    weights.mul_(pointer[:, :1]).scatter_add_(1, words[:, 1:], pointer[:, 1:])
    return pointer


def _restrict(writer: Writer, weights: Tensor, pieces: Tensor, rows: Tensor, history: History) -> History:
    """Lowers the weights [N, V] of what must not follow the pieces [N, 1 + step] of branches of these rows [N]."""
    step = pieces.shape[1] - 1
    if step:
        block_loops(weights, pieces, extend_repeats(history.repeats, pieces), writer.vocabulary, writer.codec)
        damp_stutter(weights, pieces[:, -1:], writer.vocabulary)
        steer_to_end(weights, step, writer.codec)
    if writer.constraints is not None and history.position is not None:
        position = writer.constraints.advance(history.position, pieces, rows) if step else history.position
        writer.constraints.apply(weights, position, pieces[:, -1], rows)
        history = history._replace(position=position)
    weights.index_fill_(1, writer.vocabulary.unwritable, 0)
    if not step:
        weights[:, BOUNDARY] = 0
    return history


def _choose_cases(
    writer: Writer, pieces: Tensor, picked: Tensor, hidden: Tensor, pointer: Tensor | None, memory: Memory, tree: Tree
) -> Tensor:
    """The likeliest case of each candidate's piece [A], which leans to that of the words that it was copied from."""
    if pointer is None or memory.source is None:
        return torch.zeros_like(pieces)
    owners = tree.owners[tree.branches]
    copied = pointer[tree.branches, 1:] * (memory.source.tokens[owners, 1:] == pieces[:, None])
    shares, cases = (copied / (picked[:, None] + 1e-12)).clamp(max=1), memory.source.cases[owners, 1:]
    return writer.decoder.case_logits(hidden[tree.branches], lookup(writer.embedding, pieces), shares, cases).argmax(-1)
