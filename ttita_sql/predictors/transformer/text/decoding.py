"""Writes several candidate texts for each row of a batch, token by token, over one preallocated cache.

In shape comments, A counts the unfinished candidates and N the unfinished branches (see branching.py).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..network.decoder import Decoder, Memory
from ..network.kernels import compute_dtype, lookup, rows_at_a_time
from ..network.layers import Packing
from ..network.shapes import BOUNDARY, CASES
from .branching import Branches, Split, Tree
from .codec import TextCodec
from .constraining import Constraints, Position
from .repetition import block_loops, damp_stutter, extend_repeats, steer_to_end
from .sampling import Search, pick
from .scratch import scratch
from .steering import Steering
from .vocabulary import Vocabulary


class Writer(NamedTuple):
    """What stays the same while a batch is written."""

    decoder: Decoder
    embedding: Tensor  # [V, D]
    vocabulary: Vocabulary
    codec: TextCodec
    search: Search
    constraints: Constraints | None
    steering: Steering | None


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
    """`keys` [B, candidates] seed the sampling. The memory is overwritten."""
    (rows, per_row), limit, embedding = keys.shape, writer.codec.token_limit, writer.embedding
    tokens = keys.new_zeros(rows * per_row, 1 + limit)
    tokens[:, 0] = BOUNDARY * CASES
    chances, expected_counts = embedding.new_ones(rows * per_row, limit), embedding.new_zeros(rows, len(embedding))
    cache = _empty_cache(writer, rows * per_row)
    buffer = scratch("weights", (rows * per_row, len(embedding)), embedding.dtype, embedding.device)
    host_tree, history = Tree.start(rows, per_row), _empty_history(writer, memory)
    tree = host_tree.on(keys.device)
    for step in range(limit):
        written, count = tokens[tree.leaders, : step + 1], len(tree.leaders)
        hidden = _read(writer, written[:, -1], step, memory, tree.packing, cache[:, :, : step + 1, :count])
        # Each branch weighs as much as its candidates, for the expected counts. Sampling does not mind the scale.
        weights = _vocabulary_chances(writer, hidden, out=buffer[:count])
        pointer = _mix_in_copies(writer, weights, hidden, written[:, -1], memory, tree, history)
        expected_counts.index_add_(0, tree.rows, weights)
        history = _restrict(writer, weights, written // CASES, tree.rows, history)
        pieces, picked = _pick_steered(writer, weights, written // CASES, tree, keys.flatten())
        tokens[tree.candidates, step + 1] = pieces * CASES
        chances[tree.candidates, step] = picked / tree.sizes[tree.branches]
        if (grown := host_tree.split(pieces, len(embedding))) is None:
            break

        host_tree, split = grown
        cases = _choose_cases(writer, pieces, picked, hidden, pointer, memory, tree, split)
        tree, history = host_tree.on(keys.device), history.take(split.branches.parents)
        tokens[tree.candidates, step + 1] += cases[tree.branches]
        split.branches.apply(cache[:, :, : step + 1], dim=3)
        memory = memory.map(split.memory.apply)
    by_row = (rows, per_row, -1)
    return Candidates(tokens[:, 1 : step + 2].reshape(by_row), chances[:, : step + 1].reshape(by_row), expected_counts)


def _empty_cache(writer: Writer, candidates: int) -> Tensor:
    """[layers, 2, T, N, H, d]. T comes before N, so that positions never reached are never touched."""
    decoder = writer.decoder
    shape = (len(decoder.blocks), 2, writer.codec.token_limit, candidates, decoder.heads, decoder.head_size)
    return scratch("cache", shape, compute_dtype(writer.embedding), writer.embedding.device)


def _empty_history(writer: Writer, memory: Memory) -> History:
    rows, words = len(memory.condition), 0 if memory.source is None else memory.source.tokens.shape[1]
    repeats = memory.condition.new_zeros(rows, 1 + writer.codec.token_limit, dtype=torch.int16)
    matched, used = memory.condition.new_zeros(2, rows, words, dtype=torch.bool)
    return History(repeats, matched, used, writer.constraints and writer.constraints.start())


def _read(writer: Writer, latest: Tensor, step: int, memory: Memory, packing: Packing, cache: Tensor) -> Tensor:
    """The decoder's state [N, D] after each branch's latest token."""
    inputs = writer.decoder.embed(writer.embedding, latest // CASES, latest % CASES)
    return writer.decoder(inputs, latest.new_full((1,), step), memory, packing, cache.permute(0, 1, 3, 4, 2, 5))


def _vocabulary_chances(writer: Writer, hidden: Tensor, out: Tensor) -> Tensor:
    """[N, V] the probability of each piece, if none is copied."""
    size = rows_at_a_time(out)
    for states, chances in zip(hidden.split(size), out.split(size), strict=True):
        torch.softmax(writer.decoder.logits(states, writer.embedding).float(), -1, out=chances)
    return out


def _mix_in_copies(
    writer: Writer, weights: Tensor, hidden: Tensor, latest: Tensor, memory: Memory, tree: Branches, history: History
) -> Tensor | None:
    """Scales the vocabulary's probabilities [N, V] by the branches' sizes, and adds those of copying the row's words.

    Returns the weight of copying each word, [N, W], if the decoder copies.
    """
    if memory.source is None:
        weights.mul_(tree.sizes[:, None])
        return None
    words = memory.source.tokens.index_select(0, tree.owners)
    matched = words == latest[:, None] // CASES
    used = history.used.logical_or_(matched)
    pointer = writer.decoder.point(hidden, memory.source, tree.packing, matched, history.matched, used)
    pointer.mul_(tree.sizes[:, None])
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


def _pick_steered(
    writer: Writer, weights: Tensor, written: Tensor, tree: Branches, keys: Tensor
) -> tuple[Tensor, Tensor]:
    """Each candidate's next piece, and its weight as it was before steering."""
    steering, step = writer.steering, written.shape[1] - 1
    if steering is None:
        return pick(weights, tree, keys, writer.search, step)
    factors = steering.apply(weights, written, tree.rows)
    pieces, picked = pick(weights, tree, keys, writer.search, step)
    return pieces, picked / factors[tree.branches, steering.places[pieces]]


def _choose_cases(
    writer: Writer,
    pieces: Tensor,
    picked: Tensor,
    hidden: Tensor,
    pointer: Tensor | None,
    memory: Memory,
    tree: Branches,
    split: Split,
) -> Tensor:
    """The likeliest case of each new branch's piece, which leans to that of the words that it was copied from."""
    pieces, picked, parents = pieces[split.picks], picked[split.picks], split.branches.parents
    if pointer is None or memory.source is None:
        return torch.zeros_like(pieces)
    owners = tree.owners[parents]
    words, cases = (part.index_select(0, owners)[:, 1:] for part in (memory.source.tokens, memory.source.cases))
    copied = pointer.index_select(0, parents)[:, 1:] * (words == pieces[:, None])
    shares, vectors = (copied / (picked[:, None] + 1e-12)).clamp(max=1), lookup(writer.embedding, pieces)
    return writer.decoder.case_logits(hidden.index_select(0, parents), vectors, shares, cases).argmax(-1)
