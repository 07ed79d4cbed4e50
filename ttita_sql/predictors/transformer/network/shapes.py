"""What the network is built from, and what it is fed.

Shape comments throughout the package use these letters:
B rows, C columns, F features, W words of a row, K other waves of an entity, S memory slots,
T positions in a text, N tokens once padding is dropped, D width, H heads, V vocabulary.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # functions that need no network read this module too
    from torch import Tensor

PADDING = 0
BOUNDARY = 1  # opens and closes a text
CASES = 3  # lower, Title, UPPER
MAX_READ_TOKENS = 128  # of one input cell


def round_up(size: int, step: int) -> int:
    """Few distinct shapes: CPU and GPU libraries prepare a kernel for each new one."""
    step = max(step, 2 ** (int(size).bit_length() - 4))
    return -(-int(size) // step) * step


@dataclass(frozen=True)
class ColumnShape:
    head: str | None  # 'number', 'category' or 'text' for a target, None for an input
    features: int = 0  # this column's share of `Batch.features`
    knots: int = 0  # a number's piecewise-linear pieces
    labels: int = 0  # a category's labels that have an embedding
    shares: list[float] = field(default_factory=list)  # how common each bin or label is
    centers: list[float] = field(default_factory=list)  # each bin's standardized mean
    is_related: bool = False  # it is in a group of related numbers


@dataclass(frozen=True)
class Architecture:
    encoder: str = "row"
    width: int = 64
    heads: int = 4
    encoder_layers: int = 3
    decoder_layers: int = 2
    feed_forward: int = 128
    dropout: float = 0.0
    copy: bool = True
    shared_memory: bool = True  # the decoder's layers and heads share one key/value projection
    distributions: bool = True  # number heads predict bins as well as a mean
    # The three embedding sizes of the TTITA paper's encoder. The dense one has the first two.
    number_size: int = 100
    category_size: int = 10
    text_size: int = 128


class Words(NamedTuple):
    """A row's readable cells as one sequence: a boundary, then each cell followed by a boundary."""

    tokens: Tensor  # [B, W]
    cases: Tensor  # [B, W]
    columns: Tensor  # [B, W]
    positions: Tensor  # [B, W] within the cell


class Waves(NamedTuple):
    """The nearest other rows of each row's entity."""

    present: Tensor  # [B, K]
    visible: Tensor  # [B, K, C]
    codes: Tensor  # [B, K, C]
    features: Tensor  # [B, K, F]
    steps: Tensor  # [B, 1 + K] time since the first period, the row's own first
    period_means: Tensor  # [B, 1 + K, targets] what other entities showed then
    far_means: Tensor  # [B, 2 * targets] the entity's mean beyond these waves, and whether it has one


class Batch(NamedTuple):
    visible: Tensor  # [B, C] cells that the encoder may read
    codes: Tensor  # [B, C] bin or label
    features: Tensor  # [B, F]
    words: Words | None
    waves: Waves | None
    needed: Tensor | None = None  # [N] flat places in [B, C], if no other cell's vector will be read
    related: Tensor | None = None  # [B, 2 * related numbers] their expected levels and surprises

    def rows(self, chosen: slice) -> Batch:
        words = None if self.words is None else Words(*(part[chosen] for part in self.words))
        waves = None if self.waves is None else Waves(*(part[chosen] for part in self.waves))
        return Batch(self.visible[chosen], self.codes[chosen], self.features[chosen], words, waves)


class Asked(NamedTuple):
    """The cells of a batch that are to be predicted, by column."""

    rows: Tensor  # [C, B'] each column's asked rows, then others as padding
    real: Tensor  # [C, B'] not padding


class Answer(NamedTuple):
    """The true texts of one column, for the rows of a batch that hide it."""

    column: int
    rows: Tensor  # [B']
    tokens: Tensor  # [B', 1 + T] between boundaries
    cases: Tensor  # [B', 1 + T]
    places: Tensor  # [N] the flat positions in [B', T] that are worth computing


class Encoding(NamedTuple):
    """What every encoder returns."""

    memory: Tensor  # [B, S, D] ends with the row's words, where it has any
    mask: Tensor  # [B, S]
    vectors: Tensor  # [B, C, D] what the row says about each column, or [B, 1, D] about all of them
