"""The causal text decoder, with a gate that copies words from the row."""

from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .kernels import compute_dtype, dot_products, linear, lookup, norm
from .layers import BLOCKED, Block, Dropout, FeedForward, KeyProjection, Keys, Linear, Packing, Rotation
from .shapes import CASES, PADDING, Answer, Architecture, Encoding, Words

# Stored weights depend on these. The gains let a few steps of the optimizer move a score as far as it must go.
LOGIT_GAIN = 2
HINT_GAIN = 2
NO_COPY_BIAS = 3  # an untrained gate mostly takes the vocabulary
CASE_EVIDENCE_GAIN, CASE_EVIDENCE_BIAS = 4, 2
CASE_LOSS_WEIGHT = 0.5
HINTS = 4  # the weights of the three marks of `Decoder.point`, and the score of not copying


class Source(NamedTuple):
    """The row's words as the copy gate sees them. Slot 0 stands for 'do not copy'."""

    keys: Tensor  # [B, W, D]
    tokens: Tensor  # [B, W]
    cases: Tensor  # [B, W]


class Memory(NamedTuple):
    condition: Tensor  # [B, D] added to every input of the decoder
    keys: list[Keys]  # one for all layers, or one for each
    source: Source | None

    def tensors(self) -> list[Tensor]:
        return [self.condition, *chain(*self.keys), *(self.source or ())]

    def map(self, change: Callable[[Tensor], Tensor]) -> "Memory":
        keys = [Keys(*map(change, layer)) for layer in self.keys]
        return Memory(change(self.condition), keys, self.source and Source(*map(change, self.source)))


class Decoder(nn.Module):
    token_shares: Tensor  # [V] of the texts that it learned from

    def __init__(self, architecture: Architecture, width: int, vocabulary: int) -> None:
        super().__init__()
        self.copies = architecture.copy
        self.heads = next(count for count in range(architecture.heads, 0, -1) if width % count == 0)
        self.head_size = width // self.heads
        layers = architecture.decoder_layers
        self.blocks = nn.ModuleList(
            Block(width, self.heads, architecture.feed_forward, architecture.dropout, cross=True) for _ in range(layers)
        )
        projections = 1 if architecture.shared_memory else layers
        self.projections = nn.ModuleList(
            KeyProjection(width, self.heads, architecture.shared_memory) for _ in range(projections)
        )
        self.dropout = Dropout(architecture.dropout)
        self.token_bias = nn.Parameter(torch.zeros(vocabulary))
        self.register_buffer("token_shares", torch.zeros(vocabulary))
        if self.copies:
            self.cases = nn.Parameter(torch.zeros(CASES, width))
            self.condition = Linear(width, width, bias=False)
            self.copy_query = Linear(width, width + HINTS)
            self.case_head = FeedForward(2 * width + CASES, width // 2, CASES)
        else:
            self.output = Linear(width, vocabulary, bias=False)

    def remember(self, encoding: Encoding, words: Words | None, column: int) -> Memory:
        keys = [projection(encoding.memory, encoding.mask) for projection in self.projections]
        vector = encoding.vectors[:, column]
        if not self.copies or words is None:
            return Memory(torch.zeros_like(vector), keys, None)
        source = Source(encoding.memory[:, -words.tokens.shape[1] :], words.tokens, words.cases)
        return Memory(self.condition(vector), keys, source)

    def forward(
        self,
        inputs: Tensor,  # [N, D] from `embed`
        positions: Tensor,  # [N], or [1] in decoding
        memory: Memory,
        packing: Packing,
        cache: Tensor | None = None,  # [layers, 2, N, H, T, d]
    ) -> Tensor:
        x = inputs + packing.pack(memory.condition[:, None].expand(-1, packing.length, -1))
        x = self.dropout(x.to(compute_dtype(x)))
        rotation = Rotation.at(positions, self.head_size)
        causal = x.new_full((packing.length, packing.length), BLOCKED).triu(1) if cache is None else None
        for i, block in enumerate(self.blocks):
            x = block(
                x, packing, memory.keys[i % len(memory.keys)], causal, rotation, None if cache is None else cache[i]
            )
        return self.dropout(norm(x))  # [N, D]

    def embed(self, embedding: Tensor, tokens: Tensor, cases: Tensor) -> Tensor:
        return lookup(embedding, tokens) + lookup(self.cases, cases) if self.copies else lookup(embedding, tokens)

    def logits(self, hidden: Tensor, embedding: Tensor) -> Tensor:
        if self.copies:
            return linear(hidden * (LOGIT_GAIN * hidden.shape[-1] ** -0.5), embedding, self.token_bias)
        return linear(hidden, self.output.weight, self.token_bias)  # [N, V]

    def point(
        self, hidden: Tensor, source: Source, packing: Packing, last: Tensor, before: Tensor, used: Tensor
    ) -> Tensor:
        """Probabilities of copying each word, [N, W]. The first is that of not copying.

        `last`, `before` and `used` [N, W] mark the words that equal the latest token, the one before it and any so far.
        Going on with a phrase and not repeating one would take a small table many epochs to learn without them.
        """
        query, hints = self.copy_query(hidden).split([hidden.shape[-1], HINTS], -1)
        scores = packing.pack(dot_products(packing.unpack(query * hidden.shape[-1] ** -0.5), source.keys)).float()
        follows = F.pad(last, (1, -1))
        follows_two = follows & F.pad(before, (2, -2))
        hints = HINT_GAIN * hints.float()
        scores = scores + hints[:, :1] * follows + hints[:, 1:2] * follows_two + hints[:, 2:3] * used
        padding = packing.pack((source.tokens == PADDING)[:, None].expand(-1, packing.length, -1))
        return torch.cat([hints[:, 3:] + NO_COPY_BIAS, scores.masked_fill(padding, BLOCKED)[:, 1:]], 1).softmax(-1)

    def case_logits(self, hidden: Tensor, token_vectors: Tensor, copied: Tensor, cases: Tensor) -> Tensor:
        """How to write the chosen token. `copied` [N, W] is each word's share in that choice, and `cases` its case."""
        evidence = torch.stack([(copied * (cases == case)).sum(-1) for case in range(CASES)], -1)
        logits = self.case_head(torch.cat([hidden, token_vectors, CASE_EVIDENCE_GAIN * evidence], -1))
        return logits + CASE_EVIDENCE_BIAS * evidence

    def loss(self, memory: Memory, answer: Answer, embedding: Tensor) -> tuple[Tensor, Tensor]:
        """The summed loss of the answer's tokens, and their number."""
        rows, length = answer.tokens.shape[0], answer.tokens.shape[1] - 1
        packing = Packing(rows, length, answer.places)
        given, wanted = answer.tokens[:, :-1], packing.pack(answer.tokens[:, 1:])
        inputs = self.embed(embedding, packing.pack(given), packing.pack(answer.cases[:, :-1]))
        hidden = self(inputs, answer.places % length, memory, packing)
        log_likelihood = self.logits(hidden, embedding).log_softmax(-1).gather(1, wanted[:, None])[:, 0].float()
        if (source := memory.source) is not None:
            equal = given[:, :, None] == source.tokens[:, None]  # [B, T, W]
            before, used = F.pad(equal, (0, 0, 1, -1)), equal.cumsum(1, dtype=torch.int16) > 0
            pointer = self.point(hidden, source, packing, packing.pack(equal), packing.pack(before), packing.pack(used))
            owner = answer.places // length
            copied = pointer[:, 1:] * (source.tokens[owner, 1:] == wanted[:, None])
            log_likelihood = torch.logaddexp(
                log_likelihood + (pointer[:, 0] + 1e-30).log(), (copied.sum(-1) + 1e-12).log()
            )
            shares = (copied / log_likelihood.exp()[:, None]).detach()
            case_logits = self.case_logits(hidden, lookup(embedding, wanted), shares, source.cases[owner, 1:])
            case_loss = F.cross_entropy(case_logits.float(), packing.pack(answer.cases[:, 1:]), reduction="none")
            log_likelihood = log_likelihood - CASE_LOSS_WEIGHT * case_loss
        real = wanted != PADDING
        return -(log_likelihood * real).sum(), real.sum()
