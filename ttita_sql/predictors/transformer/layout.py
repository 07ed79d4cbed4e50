"""The columns of a model, each with its codec."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from .category import CategoryCodec
from .network.shapes import ColumnShape
from .number import NumberCodec
from .panel import Panel
from .text.codec import TextCodec
from .text.lookalikes import Lookalikes
from .text.subwords import Subwords
from .text.whole_words import WholeWords

Codec = NumberCodec | CategoryCodec | TextCodec
CODECS: dict[str, type[Codec]] = {
    "number": NumberCodec,
    "time": NumberCodec,
    "category": CategoryCodec,
    "text": TextCodec,
}
TOKENIZERS: dict[str, type[Subwords | WholeWords]] = {"subwords": Subwords, "words": WholeWords}


@dataclass
class Column:
    name: str
    kind: str  # as the network reads it: a key is a category or text here
    codec: Codec
    target: bool
    read_tokens: int = 0  # how many of the cell's tokens the encoder reads as words
    missing_values: list[str] = field(default_factory=list)
    lookalikes: Lookalikes | None = None


@dataclass
class Layout:
    columns: list[Column]
    tokenizer: Subwords | WholeWords | None
    panel: Panel | None

    @cached_property
    def shapes(self) -> list[ColumnShape]:
        return [column.codec.shape(column.target) for column in self.columns]

    def targets(self, *heads: str) -> list[int]:
        """Indexes of the targets, or of those with one of these heads."""
        return [
            i for i, column in enumerate(self.columns) if column.target and (not heads or column.codec.head in heads)
        ]

    @property
    def worded_inputs(self) -> list[int]:
        return [i for i, column in enumerate(self.columns) if column.read_tokens and not column.target]

    def index(self, name: str) -> int:
        return [column.name for column in self.columns].index(name)

    def to_json(self) -> dict[str, Any]:
        tokenizer = next((name for name, kind in TOKENIZERS.items() if isinstance(self.tokenizer, kind)), None)
        return asdict(self) | {"tokenizer_name": tokenizer}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Layout":
        columns = []
        for column in saved["columns"]:
            lookalikes = column["lookalikes"] and Lookalikes(**column["lookalikes"])
            columns.append(
                Column(**column | {"codec": CODECS[column["kind"]](**column["codec"]), "lookalikes": lookalikes})
            )
        tokenizer = saved["tokenizer"] and TOKENIZERS[saved["tokenizer_name"]](**saved["tokenizer"])
        return cls(columns, tokenizer, saved["panel"] and Panel(**saved["panel"]))
