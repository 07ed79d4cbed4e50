"""Opens text files, compressed or not."""

import codecs
import io
from pathlib import Path

import pyarrow as pa

from ...errors import TtitaError

CODECS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}
BYTE_ORDER_MARK = "\ufeff"


def plain_ending(path: Path) -> str:
    """The ending that names the format: .csv for data.CSV.gz."""
    name = Path(path.name.lower())
    return Path(name.stem).suffix if name.suffix in CODECS else name.suffix


def open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    """Line ends pass through as they are."""
    try:
        "".encode(encoding)
    except LookupError:
        raise TtitaError(f"There is no text encoding {encoding!r}. Give one of Python's, such as cp1252.") from None
    return io.TextIOWrapper(pa.input_stream(path, compression=CODECS.get(path.suffix.lower())), encoding, newline="")


def create_text(path: Path, encoding: str) -> codecs.StreamWriter:
    # TextIOWrapper would leave out UTF-16's byte-order mark, since the stream cannot seek.
    return codecs.getwriter(encoding)(pa.output_stream(path, compression=CODECS.get(path.suffix.lower())))
