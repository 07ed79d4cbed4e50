"""The default encoder: a token per cell, plus the row's words and, in a panel, its entity's waves."""

import math
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .kernels import compute_dtype, lookup, norm
from .layers import EMBEDDING_GAIN, Block, Dropout, FeedForward, KeyProjection, Linear, Packing, random_table
from .shapes import CASES, MAX_READ_TOKENS, PADDING, Architecture, Batch, ColumnShape, Encoding, Waves, Words

NUMBER_FEATURES = 5  # standardized value, position among the knots, and three phases
WAVE_TIME_FEATURES = 8
WAVE_DETAIL = 0.3  # see `WaveEmbedding`
SMOOTH_TERMS = 7  # of a number, before its pieces: the value itself, and the sine and cosine of each phase
PHASE_GAIN = 0.2


def feature_starts(columns: list[ColumnShape]) -> list[int]:
    return list(accumulate((column.features for column in columns), initial=0))[:-1]


class LabelIds(nn.Module):
    """Rows of one embedding table for all columns: per column 'hidden', 'present' and each label."""

    starts: Tensor
    counts: Tensor

    def __init__(self, columns: list[ColumnShape]) -> None:
        super().__init__()
        *starts, self.size = accumulate((2 + column.labels for column in columns), initial=0)
        self.register_buffer("starts", torch.tensor(starts), persistent=False)
        self.register_buffer("counts", torch.tensor([column.labels for column in columns]), persistent=False)

    def forward(self, visible: Tensor, codes: Tensor) -> Tensor:
        has_embedding = (codes >= 0) & (codes < self.counts)
        return self.starts + torch.where(visible, torch.where(has_embedding, 2 + codes, 1), 0)  # [..., C]


class CellEmbedding(nn.Module):
    """Labels by lookup. Numbers piecewise-linearly over their quantiles, with a linear term and phases."""

    numbers: Tensor
    number_features: Tensor
    knots: Tensor

    def __init__(self, columns: list[ColumnShape], width: int) -> None:
        super().__init__()
        self.ids = LabelIds(columns)
        # Labels start near zero, so that a rare one adds little noise to its column's identity.
        self.labels = random_table(self.ids.size, width, scale=0.02)
        self.identity = random_table(len(columns), width, scale=0.3)
        numbers = [i for i, column in enumerate(columns) if column.knots]
        starts = torch.tensor(feature_starts(columns))[numbers]
        self.register_buffer("numbers", torch.tensor(numbers, dtype=torch.long), persistent=False)
        self.register_buffer("number_features", starts[:, None] + torch.arange(NUMBER_FEATURES), persistent=False)
        self.register_buffer(
            "knots", torch.arange(-SMOOTH_TERMS, max(c.knots for c in columns), dtype=torch.float), persistent=False
        )
        self.weight = random_table(len(numbers), len(self.knots), width, scale=0.02)
        self.weight.data[:, 0] *= 10  # a number starts out as mostly its linear term

    def expand_numbers(self, visible: Tensor, features: Tensor) -> Tensor:
        value, position, phases = features[..., self.number_features].split([1, 1, 3], -1)
        # Scaled down because a step of the optimizer moves all of a number's pieces at once.
        expanded = (position - self.knots).clamp_(0, 1).sub_(0.5).mul_(0.5)
        expanded[..., :SMOOTH_TERMS] = torch.cat([value, PHASE_GAIN * phases.sin(), PHASE_GAIN * phases.cos()], -1)
        return expanded.mul_(visible[..., self.numbers, None])  # [..., numbers, SMOOTH_TERMS + knots]

    def forward(self, visible: Tensor, codes: Tensor, features: Tensor) -> Tensor:
        cells = EMBEDDING_GAIN * lookup(self.labels, self.ids(visible, codes)) + self.identity  # [B, C, D]
        if not len(self.numbers):
            return cells
        numbers = self.expand_numbers(visible, features).transpose(0, 1) @ self.weight
        return cells.index_add(1, self.numbers, numbers.transpose(0, 1).to(cells.dtype))


class WaveEmbedding(CellEmbedding):
    """The sum of each wave's cells, [B, K, D], without holding a vector for every cell."""

    labelled: Tensor
    label_gains: Tensor
    number_gains: Tensor

    def __init__(self, columns: list[ColumnShape], width: int) -> None:
        super().__init__(columns, width)
        # Detail lets the network recognize an entity and memorize it. So all is turned down but a target's label,
        # or its linear term.
        gains = torch.tensor([1 if column.head else WAVE_DETAIL for column in columns])
        number_gains = torch.full_like(self.weight[..., :1], WAVE_DETAIL)
        number_gains[:, 0, 0] = gains[self.numbers]
        self.register_buffer("labelled", self.ids.counts.nonzero()[:, 0], persistent=False)
        self.register_buffer(
            "label_gains", EMBEDDING_GAIN * gains.repeat_interleave(2 + self.ids.counts)[:, None], persistent=False
        )
        self.register_buffer("number_gains", number_gains, persistent=False)

    def forward(self, visible: Tensor, codes: Tensor, features: Tensor) -> Tensor:
        ids = self.ids(visible, codes)[..., self.labelled]
        numbers = self.expand_numbers(visible, features).flatten(-2) @ (self.number_gains * self.weight).flatten(0, 1)
        return numbers + lookup(self.label_gains * self.labels, ids).sum(-2)


class WordEncoder(nn.Module):
    """Subwords in their local context. Attention among them costs more on a CPU than it gains."""

    def __init__(self, columns: int, architecture: Architecture) -> None:
        super().__init__()
        width = architecture.width
        self.roles = random_table(columns * CASES, width, scale=0.1)
        self.positions = random_table(MAX_READ_TOKENS + 1, width, scale=0.02)
        self.window = nn.Conv2d(width, width, (1, 5), padding=(0, 2), groups=width, bias=False)
        self.feed_forward = FeedForward(width, width)
        self.dropout = Dropout(architecture.dropout)

    def forward(self, words: Words, embedding: Tensor) -> Tensor:
        # One lookup serves column, case and position. It is a small table of all their sums.
        marks = (self.roles[:, None] + self.positions).flatten(0, 1)
        mark_ids = (words.columns * CASES + words.cases) * len(self.positions) + words.positions
        x = (lookup(embedding, words.tokens) + lookup(marks, mark_ids)).to(compute_dtype(embedding))
        x = self.dropout(x * (words.tokens != PADDING)[..., None].to(x.dtype))
        context = self.window(x[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)[:, 0]  # stays channels-last
        return x + self.feed_forward(x + context)  # [B, W, D]


class WaveEncoder(nn.Module):
    """A token per other wave, from its cells, how they differ from the row's and its distance in time."""

    def __init__(self, columns: list[ColumnShape], architecture: Architecture) -> None:
        super().__init__()
        width, targets = architecture.width, sum(column.head == "number" for column in columns)
        self.cells = WaveEmbedding(columns, width)
        self.time = Linear(WAVE_TIME_FEATURES + targets, width)
        self.contrast = Linear(2 * len(columns), width, bias=False)
        self.summary = Linear(3 * targets + 3, width)
        self.feed_forward = FeedForward(width, architecture.feed_forward)
        self.keys = KeyProjection(width, architecture.heads, shared=True)

    def contrasts(self, batch: Batch, waves: Waves) -> Tensor:
        """How each wave's cells differ from the row's own, [B, K, 2 * C]: a wave in the same job says more of its hours."""
        both = waves.visible & batch.visible[:, None]
        values = self.cells.number_features[:, 0]
        change = (waves.features[..., values] - batch.features[:, None, values]).clamp(-3, 3)
        changes = change.new_zeros(both.shape).index_copy(2, self.cells.numbers, change)
        same = (
            (waves.codes == batch.codes[:, None]).float().index_copy(2, self.cells.numbers, (-2 * change.abs()).exp())
        )
        return torch.cat([changes * both, (2 * same - 1) * both], -1)

    def forward(self, batch: Batch, waves: Waves) -> tuple[Tensor, Tensor, Tensor]:
        """Tokens [B, 1 + K, D] with their mask, and a summary [B, D] that is also the first token."""
        offset = waves.steps[:, 1:] - waves.steps[:, :1]
        distance = offset.abs()
        # Smooth in the distance, so that distances never seen in training fall between those that were.
        near = torch.stack([distance.log1p(), 2 / (1 + distance), 2 * (-distance).exp(), (-distance / 4).exp()], -1)
        time = torch.cat([near, near * offset.sign()[..., None], waves.period_means[:, 1:]], -1)
        own = self.cells(waves.visible, waves.codes, waves.features)
        x = own + self.contrast(self.contrasts(batch, waves)) + self.time(time)
        x = x + self.feed_forward(x)
        present = waves.present.float()
        count = present.sum(1, keepdim=True)
        closeness = [(present * near[..., 1] * side).amax(1, keepdim=True) for side in (offset < 0, offset > 0)]
        facts = torch.cat([waves.period_means[:, 0], waves.far_means, count.log1p(), *closeness], -1)
        summary = self.summary(facts) + ((present / count.clamp(min=1))[:, None] @ x)[:, 0]
        return torch.cat([summary[:, None], x], 1), F.pad(waves.present, (1, 0), value=True), summary


class RowEncoder(nn.Module):
    def __init__(self, columns: list[ColumnShape], architecture: Architecture, reads_words: bool, panel: bool) -> None:
        super().__init__()
        self.width = architecture.width
        self.cells = CellEmbedding(columns, self.width)
        self.words = WordEncoder(len(columns), architecture) if reads_words else None
        self.waves = WaveEncoder(columns, architecture) if panel else None
        self.blocks = nn.ModuleList(
            Block(self.width, architecture.heads, architecture.feed_forward, architecture.dropout, cross=panel)
            for _ in range(architecture.encoder_layers)
        )

    def forward(self, batch: Batch, embedding: Tensor) -> Encoding:
        cells = self.cells(batch.visible, batch.codes, batch.features)  # [B, C, D]
        rows, columns, _ = cells.shape
        words = wave_keys = None
        if self.words is not None and batch.words is not None:
            words = self.words(batch.words, embedding)
            word_mask = batch.words.tokens != PADDING
            own = (batch.words.columns[:, None] == torch.arange(columns, device=cells.device)[:, None]) & word_mask[
                :, None
            ]
            own[:, :, 0] = False  # the opening boundary belongs to no cell
            cells = cells + (own.to(words.dtype) @ words) / own.sum(-1, keepdim=True).clamp(min=1)
        if self.waves is not None and batch.waves is not None:
            tokens, wave_mask, summary = self.waves(batch, batch.waves)
            wave_keys = self.waves.keys(tokens, wave_mask)
            cells = cells + summary[:, None]
        # The row's mean gives a hidden cell something to go on before attention has learned where to look.
        x = (cells + cells.sum(1, keepdim=True) / math.sqrt(4 * columns)).flatten(0, 1).to(compute_dtype(cells))
        needed = None
        for block in self.blocks:
            needed = batch.needed if block is self.blocks[-1] else None
            x = block(x, Packing(rows, columns), wave_keys, needed=needed)
        vectors = Packing(rows, columns, needed).unpack(norm(x.float()))
        mask = torch.ones_like(batch.visible)
        if words is None:
            return Encoding(vectors, mask, vectors)
        return Encoding(torch.cat([vectors.to(words.dtype), words], 1), torch.cat([mask, word_mask], 1), vectors)
