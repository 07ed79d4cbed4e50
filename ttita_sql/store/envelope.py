"""The stored form of a model: JSON and safetensors, so that loading one runs no code."""

import hashlib
from typing import NamedTuple

from ..errors import TtitaError

FORMAT = 2


class StoredModel(NamedTuple):
    format: int
    spec: str
    weights: bytes
    checksum: str


def checksum(text: str, weights: bytes = b"") -> str:
    return hashlib.sha256(text.encode() + weights).hexdigest()


def require_format(stored_format: int, name: str) -> None:
    if stored_format not in range(1, FORMAT + 1):
        raise TtitaError(
            f"Model {name!r} is stored in format {stored_format}, and this release reads formats up to {FORMAT}. Upgrade ttita-sql."
        )


def require_intact(stored: StoredModel, name: str) -> None:
    require_format(stored.format, name)
    if checksum(stored.spec or "", stored.weights or b"") != stored.checksum:
        raise TtitaError(f"Model {name!r} is damaged: its checksum does not match. Drop it and train it again.")
