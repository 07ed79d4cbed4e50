"""Hashes of rows, and random numbers keyed by them.

They depend on a row's values alone, not on its position, its batch or a library's version.
"""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
import pyarrow as pa

from .values import as_numbers, as_text, is_number, is_time


def mix(keys: np.ndarray, salt: np.ndarray | int = 0) -> np.ndarray:
    """SplitMix64 of uint64 keys. Each salt gives unrelated results."""
    salts = np.array(salt % 2**64 if isinstance(salt, int) else salt, ndmin=1).astype(np.uint64)
    x = keys + (salts + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def uniform(keys: np.ndarray) -> np.ndarray:
    """A number strictly between 0 and 1 for each key."""
    return ((keys >> np.uint64(12)).astype(np.float64) + 0.5) / 2**52


def hash_text(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little")


def hash_column(array: pa.Array) -> np.ndarray:
    if is_number(array.type) or is_time(array.type):
        numbers = as_numbers(array)
        return np.where(np.isnan(numbers), np.uint64(1), (numbers + 0.0).view(np.uint64))
    encoded = as_text(array).dictionary_encode()
    hashes = np.array([*map(hash_text, encoded.dictionary.to_pylist()), 1], dtype=np.uint64)
    return hashes[encoded.indices.fill_null(-1).to_numpy()]


def hash_rows(columns: Iterable[pa.Array], rows: int) -> np.ndarray:
    keys = np.zeros(rows, np.uint64)
    for array in columns:
        keys = mix(keys ^ mix(hash_column(array)))
    return keys


def rank_among_equals(sorted_keys: np.ndarray) -> np.ndarray:
    """0 for the first of each run of equal keys, 1 for the second, and so on."""
    return np.arange(len(sorted_keys)) - np.searchsorted(sorted_keys, sorted_keys)
