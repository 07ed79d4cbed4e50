"""Batched decoding: several candidates for each row over one preallocated cache, and the choice among them."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
import torch
from torch import Tensor

from ..columns.hashing import mix, uniform
from ..columns.text import MAX_WRITTEN_TOKENS, TextCodec
from ..columns.tokens import VOCABULARY_BLOCK, Tokenizer
from ..columns.values import matches, to_mask
from ..network.decoder import Decoder, Memory
from ..network.layers import Seats, lookup
from ..network.shapes import BOUNDARY, CASES

NOISE_BITS = 16
STEP_MULTIPLIERS = (mix(np.arange(2 * MAX_WRITTEN_TOKENS + 2, dtype=np.uint64)) | np.uint64(1)).view(np.int64).tolist()


class Vocabulary(NamedTuple):
    """What decoding must know of each token, [V]."""

    allowed: Tensor
    opens: Tensor  # may start a text
    is_word: Tensor  # counts towards overlap
    may_repeat: Tensor  # digits, and the bytes of a rare character

    @classmethod
    def of(cls, tokenizer: Tokenizer, device: torch.device) -> "Vocabulary":
        pieces = tokenizer.pieces
        is_byte = to_mask(pc.equal(pieces, "\ufffd"))
        allowed = matches(pieces, r"^[^\x00-\x08\x0b\x0c\x0e-\x1f\x7f]+$")
        opens = allowed.copy()
        allowed[BOUNDARY] = True
        masks = (allowed, opens, matches(pieces, r"[\p{L}\p{N}]"), matches(pieces, "^[0-9]$") | is_byte)
        return cls(*(torch.from_numpy(np.pad(mask, (0, tokenizer.size - len(mask)))).to(device) for mask in masks))


@cache
def noise_table(device: torch.device) -> Tensor:
    """Reciprocals of exponential noise: the largest of weight times noise is a sample by weight."""
    keys = mix(np.arange(2**NOISE_BITS + 2_048, dtype=np.uint64))
    return torch.from_numpy((-1 / np.log(uniform(keys))).astype(np.float32)).to(device)


def keyed_choice(weights: Tensor, keys: Tensor, salt: int) -> Tensor:
    """Samples a column of each row. The noise is a window of a fixed table, placed by the row's key."""
    offsets = (keys * STEP_MULTIPLIERS[salt] >> (64 - NOISE_BITS)) & (2**NOISE_BITS - 1)
    return (weights * noise_table(weights.device).unfold(0, weights.shape[1], 1)[offsets]).argmax(-1)


def sample(probabilities: Tensor, floors: Tensor, keys: Tensor, step: int) -> Tensor:
    """Samples by each token's probability above a floor, given as a share of the likeliest token's.

    A block is picked first and then a token in it, which needs noise for about a thirtieth of the vocabulary.
    """
    weights = (probabilities - floors[:, None] * probabilities.amax(-1, keepdim=True)).clamp_(min=0)
    blocks = weights.unflatten(1, (-1, VOCABULARY_BLOCK))
    block = keyed_choice(blocks.sum(-1), keys, 2 * step)
    within = blocks[torch.arange(len(block), device=block.device), block]
    return block * VOCABULARY_BLOCK + keyed_choice(within, keys, 2 * step + 1)


class Written(NamedTuple):
    tokens: Tensor  # [B, T] piece * CASES + case, then zeros
    overlap: Tensor  # [B] expected with the true text


class Writer:
    """The unfinished candidates of one batch. Each tensor's first N entries belong to them."""

    def __init__(
        self,
        decoder: Decoder,
        embedding: Tensor,
        memory: Memory,
        keys: Tensor,
        floors: Tensor,
        vocabulary: Vocabulary,
        codec: TextCodec,
    ) -> None:
        self.decoder, self.embedding, self.memory, self.vocabulary, self.codec = (
            decoder,
            embedding,
            memory,
            vocabulary,
            codec,
        )
        self.rows, self.candidates = keys.shape
        count, device = keys.numel(), keys.device
        self.limit = min(MAX_WRITTEN_TOKENS, codec.long_tokens * 3 // 2 + 16)
        self.greedy = self.candidates == 1 and float(floors[0]) >= 1
        self.keys, self.floors = keys.flatten(), floors.clamp(max=0.999).repeat(self.rows)
        self.ids = torch.arange(count, device=device)  # row * candidates + candidate
        self.seats = self.ids.clone()  # the same, counting only the rows still in `memory`
        self.history = torch.zeros(count, self.limit + 1, dtype=torch.long, device=device)  # [all, T] by id
        self.history[:, 0] = BOUNDARY * CASES
        words = 0 if memory.source is None else memory.source.tokens.shape[1]
        self.marks = torch.zeros(count, 2, words, dtype=torch.bool, device=device)  # equal to the latest token, to any
        self.runs = torch.zeros(count, self.limit + 1, dtype=torch.int16, device=device)
        shape = (len(decoder.blocks), 2, count, decoder.heads, self.limit, decoder.head_size)
        self.cache = memory.keys[0].key.new_empty(shape)
        self.expected = embedding.new_zeros(self.rows, len(embedding))  # [B, V] each token's count in the true text

    def write(self) -> Written:
        for step in range(self.limit):
            tokens = self.step(step)
            self.drop(tokens == BOUNDARY, step)
            if not len(self.ids):
                break
        return self.choose(step + 1)

    def step(self, step: int) -> Tensor:
        decoder, source, count = self.decoder, self.memory.source, len(self.ids)
        seats = Seats(len(self.memory.condition), self.candidates, self.seats)
        history = self.history[self.ids, : step + 1]
        pieces = history // CASES
        inputs = decoder.embed(self.embedding, pieces[:, -1], history[:, -1] % CASES)
        hidden = decoder(
            inputs, self.ids.new_full((1,), step), self.memory, seats, self.cache[:, :, :count, :, : step + 1]
        )
        probabilities = decoder.logits(hidden, self.embedding).softmax(-1, dtype=torch.float32)  # [N, V]
        if source is not None:
            owners = self.seats // self.candidates
            words = source.tokens[owners]
            last, marks = words == pieces[:, -1:], self.marks[:count]
            pointer = decoder.point(hidden, source, seats, last, marks[:, 0], marks[:, 1].logical_or_(last)).exp()
            marks[:, 0] = last
            probabilities.mul_(pointer[:, :1]).scatter_add_(1, words[:, 1:], pointer[:, 1:])
        self.expected.index_add_(0, self.ids // self.candidates, probabilities)
        self.restrict(probabilities, pieces, step)
        tokens = (
            probabilities.max(-1).indices
            if self.greedy
            else sample(probabilities, self.floors[self.ids], self.keys[self.ids], step)
        )
        self.history[self.ids, step + 1] = tokens * CASES
        if source is not None:
            copied = pointer[:, 1:] * (words[:, 1:] == tokens[:, None])
            shares = copied / (probabilities.gather(1, tokens[:, None]) + 1e-12)
            logits = decoder.case_logits(
                hidden, lookup(self.embedding, tokens), shares.clamp(max=1), source.cases[owners, 1:]
            )
            self.history[self.ids, step + 1] += logits.argmax(-1)
        return tokens

    def restrict(self, probabilities: Tensor, pieces: Tensor, step: int) -> None:
        """Rules out placeholders, an empty text and loops, and steers an overlong text to its end."""
        probabilities.mul_(self.vocabulary.allowed if step else self.vocabulary.opens)
        if not step:
            return
        # runs[:, j]: how many tokens up to position j equal the latest ones. What followed there would extend them.
        runs = self.runs[: len(pieces)]
        runs[:, 1 : step + 1] = (runs[:, :step] + 1) * (pieces[:, :-1] == pieces[:, -1:])
        followers = pieces[:, 1:]
        looping = (runs[:, 1 : step + 1] >= self.codec.loop_tokens - 1) & ~self.vocabulary.may_repeat[followers]
        looping |= runs[:, 1 : step + 1] >= max(24, self.codec.loop_tokens)
        probabilities.scatter_(1, followers * looping, 0)
        excess = max(0, step - self.codec.long_tokens) / (self.limit - self.codec.long_tokens)
        probabilities[:, BOUNDARY].add_(1e-12).mul_(1e15**excess)

    def drop(self, finished: Tensor, step: int) -> None:
        """Moves the last unfinished candidates into the places of finished ones, so that little is copied."""
        count = len(finished) - int(finished.sum())
        if count == len(finished):
            return
        holes, movers = finished[:count].nonzero()[:, 0], count + (~finished[count:]).nonzero()[:, 0]
        self.cache[:, :, holes, :, : step + 1] = self.cache[:, :, movers, :, : step + 1]
        for tensor in (self.ids, self.seats, self.marks, self.runs):
            tensor[holes] = tensor[movers]
        self.ids, self.seats = self.ids[:count], self.seats[:count]
        busy, places = (self.seats // self.candidates).unique(return_inverse=True)
        if 0 < len(busy) <= len(self.memory.condition) * 0.6:
            self.memory = self.memory.select(busy)
            self.seats = places * self.candidates + self.seats % self.candidates

    def choose(self, length: int) -> Written:
        """Keeps the candidate with the highest expected overlap (minimum Bayes risk).

        The expectation sums every step's whole distribution, which is far steadier than counting sampled tokens.
        """
        tokens = self.history[:, 1 : length + 1].unflatten(0, (self.rows, self.candidates))  # [B, candidates, T]
        pieces = tokens // CASES
        expected = self.expected * self.vocabulary.is_word / self.candidates
        ordered = pieces.sort(-1).values
        repeats = torch.arange(length, device=pieces.device) - torch.searchsorted(ordered, ordered)
        gains = (expected.gather(1, ordered.flatten(1)).view_as(ordered) - repeats).clamp(0, 1).sum(-1)
        overlap = 2 * gains / (self.vocabulary.is_word[pieces].sum(-1) + expected.sum(-1, keepdim=True)).clamp(min=1e-6)
        # Rounded, so that candidates with the same words tie exactly and the first, likeliest one wins.
        best = ((overlap * 1e4).round() + 1e4 * (pieces == BOUNDARY).any(-1)).argmax(-1)
        rows = torch.arange(self.rows, device=best.device)
        return Written(tokens[rows, best] * (pieces[rows, best] != BOUNDARY), overlap[rows, best])
