"""Which columns identify somebody well enough for a name, an address or another key to be looked up by them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..table import contacts
from ..table.values import as_numbers, evenly_sampled, is_number, is_string, matches, most_common
from .lookup_trial import Trial
from .sample import Sample

LEAST_HOLDS = 0.97  # leaves room for slips of the pen; less means that different people share a key
# With no clash among 50 keys, the next person shares one of them less than one time in ten, and usually far less.
FEWEST_KEYS_WITHOUT_CLASH = 50
CHECKED_TEXTS = 100

SPACED = r"\S\s+\S"
SINGLE_NAME = r"^(\p{Lu}\p{Ll}|[^[:ascii:]])[^0-9@]*$"
CODE = r"^[A-Za-z]+[-_]?[0-9]+$"


def identifiers(sample: Sample, entity: str | None) -> set[str]:
    """The keys that are made to be unique. Names and street addresses are keys too, but two people can share one."""
    keys = [name for name, kind in sample.kinds.items() if kind == "key"]
    unique = {name for name in keys if not _mostly(sample.table[name], f"{SPACED}|{SINGLE_NAME}")}
    return unique | {entity} if entity else unique


def is_private(name: str, sample: Sample) -> bool:
    """Whether the column's values must not reach a row about somebody or something else."""
    if sample.kinds[name] != "text":
        return sample.kinds[name] == "key"
    texts = most_common(sample.table[name])[0]
    suspects = evenly_sampled(texts.filter(contacts.may_hold_details(texts)), CHECKED_TEXTS)
    return any(contacts.personal_details(text) for text in suspects.to_pylist())


def identifies(by: str, target: str, trial: Trial, sample: Sample, is_identifier: bool) -> bool:
    """Whether rows that share a value of this column are surely about the same person or thing."""
    if is_identifier:
        return trial.holds >= LEAST_HOLDS
    if trial.holds < 1 or len(sample.counts[by]) < FEWEST_KEYS_WITHOUT_CLASH or sample.kinds[target] != "key":
        return False
    # A postal code or a birthday may happen to differ between all known people, so the values must look the part too.
    array = sample.table[by]
    if is_number(array.type):
        return bool(np.ptp(as_numbers(array.drop_null())) < 2 * len(sample.counts[by]))  # numbered in turn
    return _mostly(array, SPACED if sample.kinds[by] == "key" else CODE)


def _mostly(array: pa.Array, pattern: str) -> bool:
    if not is_string(array.type):
        return False
    values = pc.unique(array.drop_null())
    return bool(matches(values, pattern).sum() > len(values) / 2)
