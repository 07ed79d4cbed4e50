"""A 64-bit number for each cell, equal where the values are equal, so that every type is grouped and sought alike.

Unlike `table.hashing`, which seeds random draws, it tells big integers apart and reads millions of texts a second.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..table.hashing import mix
from ..table.values import as_numbers, as_text, is_number, is_time

UNKNOWN = np.uint64(0)
LARGEST_EXACT_INTEGER = 2.0**53
TEXTS_AT_ONCE = 4_096  # hashing takes about 40 bytes of memory for each byte of text


def fingerprints(array: pa.Array) -> np.ndarray:
    """UNKNOWN for NULL. A number has the same fingerprint as an integer, a float or a decimal."""
    if not (is_number(array.type) or is_time(array.type)):
        return _of_texts(as_text(array))
    numbers = as_numbers(array)
    prints = np.where(np.isnan(numbers), UNKNOWN, mix((numbers + 0.0).view(np.uint64)))
    if pa.types.is_integer(array.type) or pa.types.is_decimal(array.type):
        too_long = np.flatnonzero(np.abs(numbers) >= LARGEST_EXACT_INTEGER / 10.0 ** getattr(array.type, "scale", 0))
        if len(too_long):
            prints[too_long] = _of_texts(as_text(array.take(too_long)))
    return prints


def combined(prints: Sequence[np.ndarray]) -> np.ndarray:
    """One fingerprint for several cells, which is UNKNOWN if any of them is."""
    result = prints[0]
    for other in prints[1:]:
        result = np.where((result == UNKNOWN) | (other == UNKNOWN), UNKNOWN, mix(result) ^ other)
    return result


def _of_texts(texts: pa.Array) -> np.ndarray:
    encoded = texts.dictionary_encode()
    distinct = encoded.dictionary
    parts = [_of_known_texts(distinct.slice(start, TEXTS_AT_ONCE)) for start in range(0, len(distinct), TEXTS_AT_ONCE)]
    return np.concatenate([*parts, [UNKNOWN]])[encoded.indices.fill_null(-1).to_numpy()]


def _of_known_texts(texts: pa.Array) -> np.ndarray:
    """The sum of each byte times a random number for its place in the text."""
    _, offset_buffer, byte_buffer = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    octets = np.frombuffer(byte_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
    offsets = offsets - offsets[0]
    lengths = np.diff(offsets)
    places = np.arange(len(octets)) - np.repeat(offsets[:-1], lengths)
    weights = mix(np.arange(lengths.max(), dtype=np.uint64))
    running = np.concatenate([[UNKNOWN], np.cumsum(weights[places] * octets)])
    return mix(np.diff(running[offsets]), lengths)
