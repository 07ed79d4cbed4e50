"""The columns of a model, each with its codec."""

from dataclasses import replace
from functools import cached_property

from msgspec import field

from ...stored import Stored
from ..related import Related
from .category import CategoryCodec
from .network.shapes import ColumnShape
from .number import NumberCodec
from .panel import Panel
from .text.codec import TextCodec
from .text.lookalikes import Lookalikes
from .text.subwords import Subwords
from .text.whole_words import WholeWords

Codec = NumberCodec | CategoryCodec | TextCodec


class EncodedColumn(Stored):
    name: str
    kind: str  # as the network reads it: a key is a category or text here
    codec: Codec
    target: bool
    read_tokens: int = 0  # how many of the cell's tokens the encoder reads as words
    lookalikes: Lookalikes | None = None

    @property
    def is_written(self) -> bool:
        return self.target and self.kind == "text"


class Layout(Stored):
    columns: list[EncodedColumn]
    tokenizer: Subwords | WholeWords | None
    panel: Panel | None
    is_dense: bool = False
    related: list[Related] = field(default_factory=list)  # only the dense encoder reads these

    @cached_property
    def shapes(self) -> list[ColumnShape]:
        related = {name for group in self.related for name in group.names}
        return [replace(each.codec.shape(each.target), is_related=each.name in related) for each in self.columns]

    def targets(self, *heads: str) -> list[int]:
        """Indexes of the targets, or of those with one of these heads."""
        return [
            i for i, column in enumerate(self.columns) if column.target and (not heads or column.codec.head in heads)
        ]

    def worded_beside(self, name: str) -> list[str]:
        """The other columns that are read as words."""
        return [column.name for column in self.columns if column.read_tokens and column.name != name]

    def compared_targets(self, index: int) -> list[int]:
        """The targets by which this column's lookalikes are found, and which a lookalike can therefore give away."""
        lookalikes = self.columns[index].lookalikes
        names = lookalikes.similarity.columns if lookalikes else ()
        return [i for i in self.targets() if self.columns[i].name in names]

    @property
    def is_catalogue(self) -> bool:
        """Whether every text target borrows from similar rows."""
        return all(self.columns[i].lookalikes is not None for i in self.targets("text"))

    def text_codec(self, index: int) -> TextCodec:
        codec = self.columns[index].codec
        assert isinstance(codec, TextCodec)
        return codec

    def index(self, name: str) -> int:
        return [column.name for column in self.columns].index(name)
