"""Batched decoding: several candidates for each row over one preallocated cache, and the choice among them."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ....table.hashing import mix, uniform
from ..network.decoder import Decoder, Memory
from ..network.kernels import compute_dtype, lookup
from ..network.layers import Packing
from ..network.shapes import BOUNDARY, CASES
from .codec import MAX_WRITTEN_TOKENS, TextCodec
from .tokens import VOCABULARY_BLOCK, Tokenizer

NOISE_BITS = 16
STEP_MULTIPLIERS = (mix(np.arange(2 * MAX_WRITTEN_TOKENS + 2, dtype=np.uint64)) | np.uint64(1)).view(np.int64).tolist()


class Vocabulary(NamedTuple):
    """What decoding must know of each token, [V]."""

    placeholders: Tensor  # the ids of those never to write: special tokens and control characters
    is_word: Tensor  # counts towards overlap
    joins: Tensor  # goes on with a word before it
    may_repeat: Tensor  # digits, and the bytes of a rare character

    @classmethod
    def of(cls, tokenizer: Tokenizer, device: torch.device) -> "Vocabulary":
        writable, *rest = (torch.from_numpy(mask).to(device) for mask in tokenizer.traits)
        return cls((~writable).nonzero()[:, 0], *rest)


@cache
def noise_table(device: torch.device) -> Tensor:
    """Reciprocals of exponential noise: the largest of weight times noise is a sample by weight."""
    keys = mix(np.arange(2**NOISE_BITS + 2_048, dtype=np.uint64))
    return torch.from_numpy((-1 / np.log(uniform(keys))).astype(np.float32)).to(device)


def keyed_choice(weights: Tensor, keys: Tensor, salt: int) -> Tensor:
    """Samples a column of each row. The noise is a window of a fixed table, placed by the row's key."""
    offsets = (keys * STEP_MULTIPLIERS[salt] >> (64 - NOISE_BITS)) & (2**NOISE_BITS - 1)
    return (weights * noise_table(weights.device).unfold(0, weights.shape[1], 1)[offsets]).argmax(-1)


class Search(NamedTuple):
    """How to write a text."""

    candidates: int
    floor: float  # only a token's probability above this share of the likeliest token's is sampled
    greedy_first: bool


GREEDY = Search(1, 1, True)
DRAW = Search(1, 0.01, False)


class Written(NamedTuple):
    tokens: Tensor  # [B, T] piece * CASES + case, then zeros
    signals: Tensor  # [B, 5] its expected overlap, how sure all candidates and it were, its length and commonness


class Writer:
    """Writes one batch. Candidates that agree so far share a branch, which the network computes once.

    Tensors of N belong to the unfinished branches, and those of A to the unfinished candidates.
    """

    def __init__(
        self,
        decoder: Decoder,
        embedding: Tensor,
        memory: Memory,
        keys: Tensor,
        search: Search,
        vocabulary: Vocabulary,
        codec: TextCodec,
    ) -> None:
        self.decoder, self.embedding, self.memory = decoder, embedding, memory
        self.search, self.vocabulary, self.codec = search, vocabulary, codec
        self.rows, self.keys = len(keys), keys.flatten()
        count, device = keys.numel(), keys.device
        self.limit = min(MAX_WRITTEN_TOKENS, codec.long_tokens * 3 // 2 + 16)
        # By id, which is row * candidates + candidate.
        self.history = torch.zeros(count, self.limit + 1, dtype=torch.long, device=device)
        self.history[:, 0] = BOUNDARY * CASES
        self.chances = torch.ones(count, self.limit, device=device)  # of each token when it was chosen
        self.ids = torch.arange(count, device=device)  # [A]
        self.branches = self.ids // search.candidates  # [A]
        self.leaders = self.ids[:: search.candidates]  # [N] the id of one candidate of each branch
        self.owners = torch.arange(self.rows, device=device)  # [N] its row of `memory`, which shrinks
        words = 0 if memory.source is None else memory.source.tokens.shape[1]
        self.marks = torch.zeros(self.rows, 2, words, dtype=torch.bool, device=device)  # the latest token, and any
        self.runs = torch.zeros(self.rows, self.limit + 1, dtype=torch.int16, device=device)
        # Position comes before branch, so that the memory of positions never reached is never touched.
        cache = embedding.new_empty(
            len(decoder.blocks), 2, self.limit, count, decoder.heads, decoder.head_size, dtype=compute_dtype(embedding)
        )
        self.cache = cache.permute(0, 1, 3, 4, 2, 5)  # [layers, 2, N, H, T, d]
        self.probabilities = embedding.new_empty(count, len(embedding))
        self.expected = embedding.new_zeros(self.rows, len(embedding))  # each token's count in the true text

    def write(self) -> Written:
        for step in range(self.limit):
            self.branch(self.step(step), step)
            if not len(self.ids):
                break
        return self.choose(step + 1)

    def packing(self) -> Packing:
        ordered, order = self.owners.sort(stable=True)
        ranks = torch.empty_like(order)
        ranks[order] = torch.arange(len(order), device=order.device) - torch.searchsorted(ordered, ordered)
        length = 1 + int(ranks.max()) if self.search.candidates > 1 else 1
        return Packing(len(self.memory.condition), length, self.owners * length + ranks)

    def step(self, step: int) -> Tensor:
        """Gives each candidate its next token, [A]."""
        decoder, source, packing, count = self.decoder, self.memory.source, self.packing(), len(self.leaders)
        history = self.history[self.leaders, : step + 1]
        pieces = history // CASES
        inputs = decoder.embed(self.embedding, pieces[:, -1], history[:, -1] % CASES)
        hidden = decoder(
            inputs, self.ids.new_full((1,), step), self.memory, packing, self.cache[:, :, :count, :, : step + 1]
        )
        probabilities = torch.softmax(
            decoder.logits(hidden, self.embedding).float(), -1, out=self.probabilities[:count]
        )
        # Each branch weighs as much as its candidates. Sampling does not mind the scale.
        members = torch.bincount(self.branches, minlength=count)[:, None].float()
        if source is None:
            probabilities.mul_(members)
        else:
            words = source.tokens[self.owners]
            last, used = words == pieces[:, -1:], self.marks[:, 1]
            pointer = decoder.point(hidden, source, packing, last, self.marks[:, 0], used.logical_or_(last)) * members
            self.marks[:, 0] = last
            probabilities.mul_(pointer[:, :1]).scatter_add_(1, words[:, 1:], pointer[:, 1:])
        self.expected.index_add_(0, self.leaders // self.search.candidates, probabilities)
        self.restrict(probabilities, pieces, step)
        tokens, chances = self.pick(probabilities, step)
        written, branches = tokens * CASES, self.branches
        if source is not None:
            copied = pointer[branches, 1:] * (words[branches, 1:] == tokens[:, None])
            shares, cases = (copied / (chances[:, None] + 1e-12)).clamp(max=1), source.cases[self.owners[branches], 1:]
            written += decoder.case_logits(hidden[branches], lookup(self.embedding, tokens), shares, cases).argmax(-1)
        self.history[self.ids, step + 1], self.chances[self.ids, step] = written, chances / members[branches, 0]
        return tokens

    def restrict(self, probabilities: Tensor, pieces: Tensor, step: int) -> None:
        """Rules out placeholders, an empty text and loops, and steers an overlong text to its end."""
        probabilities.index_fill_(1, self.vocabulary.placeholders, 0)
        if not step:
            probabilities[:, BOUNDARY] = 0
            return
        # runs[:, j]: how many tokens up to position j equal the latest ones. What followed there would extend them.
        runs = self.runs[:, 1 : step + 1] = (self.runs[:, :step] + 1) * (pieces[:, :-1] == pieces[:, -1:])
        followers = pieces[:, 1:]
        looping = (runs >= self.codec.loop_tokens - 1) & ~self.vocabulary.may_repeat[followers]
        probabilities.scatter_(1, followers * (looping | (runs >= max(24, self.codec.loop_tokens))), 0)
        # A small model stutters ("for for") far more than people do. Only a near-certain repeat survives this.
        latest = pieces[:, -1:]
        stutters = self.vocabulary.is_word[latest] & ~self.vocabulary.joins[latest]
        probabilities.scatter_(1, latest, probabilities.gather(1, latest) * torch.where(stutters, 0.03, 1))
        excess = max(0, step - self.codec.long_tokens) / (self.limit - self.codec.long_tokens)
        probabilities[:, BOUNDARY].add_(1e-12).mul_(1e15**excess)

    def pick(self, probabilities: Tensor, step: int) -> tuple[Tensor, Tensor]:
        """Each candidate's token and its probability, which is overwritten.

        A block is picked first and then a token in it, which needs noise for a thirtieth of the vocabulary.
        """
        blocks, branches = probabilities.unflatten(1, (-1, VOCABULARY_BLOCK)), self.branches
        peaks, block = (part[branches] for part in blocks.amax(-1).max(-1))
        floors = torch.zeros_like(peaks)
        if self.search != GREEDY:
            floors, keys = self.search.floor * peaks, self.keys[self.ids]
            probabilities.sub_(floors.new_empty(len(blocks)).scatter_(0, branches, floors)[:, None]).clamp_(min=0)
            greedy = (self.ids % self.search.candidates == 0) & self.search.greedy_first
            block = torch.where(greedy, block, keyed_choice(blocks.sum(-1)[branches], keys, 2 * step))
        weights = blocks[branches, block]
        within = weights.argmax(-1)
        if self.search != GREEDY:
            within = torch.where(greedy, within, keyed_choice(weights, keys, 2 * step + 1))
        return block * VOCABULARY_BLOCK + within, weights.gather(1, within[:, None])[:, 0] + floors

    def branch(self, tokens: Tensor, step: int) -> None:
        """Drops finished candidates and splits branches whose candidates parted. Few entries of the cache move."""
        going = (tokens != BOUNDARY).nonzero()[:, 0]
        self.ids, size = self.ids[going], len(self.embedding)
        if not len(going):
            return
        children, child_of = (self.branches * size + tokens)[going].unique(return_inverse=True)
        parents, count = children // size, len(children)
        # A first child keeps its parent's place if that place still exists. The others take the places left over.
        stays = (parents != F.pad(parents, (1, -1), value=-1)) & (parents < count)
        vacant = torch.ones_like(stays).index_fill_(0, parents[stays], False).nonzero()[:, 0]
        movers = (~stays).nonzero()[:, 0]
        places = parents.index_copy(0, movers, vacant)
        by_branch = self.cache[..., : step + 1, :].permute(0, 1, 4, 2, 3, 5)  # as it lies in memory
        by_branch.index_copy_(3, vacant, by_branch.index_select(3, parents[movers]))
        sources = torch.empty_like(parents).index_copy_(0, places, parents)
        self.marks, self.runs, self.owners = self.marks[sources], self.runs[sources], self.owners[sources]
        self.branches = places[child_of]
        self.leaders = torch.empty_like(parents).scatter_(0, self.branches, self.ids)
        busy, owners = self.owners.unique(return_inverse=True)
        if len(busy) <= 0.6 * len(self.memory.condition):
            self.memory, self.owners = self.memory.select(busy), owners

    def choose(self, length: int) -> Written:
        """Keeps the candidate with the highest expected overlap (minimum Bayes risk).

        The expectation sums every step's whole distribution, which is far steadier than counting sampled tokens.
        """
        tokens = self.history[:, 1 : length + 1].unflatten(0, (self.rows, self.search.candidates))  # [B, candidates, T]
        pieces = tokens // CASES
        is_word = self.vocabulary.is_word[pieces]
        goes_on = self.vocabulary.joins[pieces] & F.pad(is_word, (1, -1))
        starts = is_word & ~goes_on
        # A word is as common as its first piece, times the chance that it goes on as this one does.
        log_chances = self.chances[:, :length].view_as(pieces).clamp(1e-9, 1).log()
        chances = log_chances * goes_on
        word_starts = (torch.arange(length, device=pieces.device) * starts).cummax(-1).values
        completions = torch.zeros_like(chances).scatter_add_(-1, word_starts, chances).exp()
        counts = self.expected.gather(1, pieces.flatten(1)).view_as(chances) * completions / self.search.candidates
        ordered, order = (pieces * starts).sort(stable=True)
        repeats = torch.arange(length, device=pieces.device) - torch.searchsorted(ordered, ordered)
        gains = ((counts.gather(-1, order) - repeats).clamp(0, 1) * (ordered > 0)).sum(-1)
        words = starts.sum(-1).float()
        overlap = 2 * gains / (words + words.mean(-1, keepdim=True)).clamp(min=1)
        # Rounded, so that candidates with the same words tie exactly and the first, likeliest one wins.
        best = ((overlap * 1e4).round() + 1e4 * (pieces == BOUNDARY).any(-1)).argmax(-1)
        rows = torch.arange(self.rows, device=best.device)
        surety, lengths = log_chances.sum(-1), (pieces > 0).sum(-1)
        # The network overrates its rare words, so the overlap with any row's text says something too.
        usual_counts = self.decoder.token_shares[pieces[rows, best]] * self.codec.mean_tokens
        usual = usual_counts.clamp(max=1) * starts[rows, best]
        signals = [
            overlap[rows, best].logit(1e-3),
            surety.sum(-1) / lengths.sum(-1),
            surety[rows, best] / 5,
            words[rows, best].log1p(),
            (2 * usual.sum(-1) / (words[rows, best] + words.mean(-1)).clamp(min=1) + 0.01).log(),
        ]
        return Written(tokens[rows, best] * (pieces[rows, best] != BOUNDARY), torch.stack(signals, -1))
