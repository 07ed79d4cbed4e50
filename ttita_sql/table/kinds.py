"""Infers what a column holds from its type, its name and its values."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import column_names, contacts
from .keys import why_labels_are_keys, why_numbers_are_keys
from .name_finder import NameFinder
from .sharing import shared_details
from .values import (
    as_numbers,
    evenly_sampled,
    is_number,
    is_string,
    is_string_list,
    is_time,
    matches,
    most_common,
    to_mask,
)

KINDS = ("number", "time", "category", "text", "key", "other")
FILLABLE = KINDS[:4]

JUDGED_LABELS = 2_000


class Inference(NamedTuple):
    kind: str
    reason: str = ""  # why it is a key or 'other'


def is_readable(arrow_type: pa.DataType) -> bool:
    tests = (is_number, is_time, is_string, is_string_list, pa.types.is_boolean)
    return any(test(arrow_type) for test in tests)


def infer_kind(name: str, arrow_type: pa.DataType, known: pa.Array, sql_type: str, others: list[pa.Array]) -> Inference:
    """`known` is the column with NULL wherever there is nothing to learn from, and `others` are the other columns."""
    if sql_type == "UUID":
        return Inference("key", "holds UUIDs")
    if sql_type == "JSON" or is_string_list(arrow_type) or not is_readable(arrow_type):
        return Inference("other", "has a type that cannot be filled")
    is_enum, words = sql_type.startswith("ENUM"), column_names.name_words(name)
    if is_string(arrow_type):
        return _infer_string(words, known, is_enum, others)
    if is_enum or pa.types.is_boolean(arrow_type):
        return Inference("category")
    if is_time(arrow_type):
        return Inference("time")
    return _infer_number(words, as_numbers(known), (as_numbers(other) for other in others if is_number(other.type)))


def _infer_number(words: str, cells: np.ndarray, other_numbers: Iterable[np.ndarray]) -> Inference:
    numbers = cells[~np.isnan(cells)]
    # By value, not by type: data frames turn integers with gaps into floats.
    if not len(numbers) or (numbers != np.rint(numbers)).any():
        return Inference("number")
    if column_names.CODE.search(words):
        return Inference("category")
    if reason := why_numbers_are_keys(words, cells, other_numbers):
        return Inference("key", reason)
    return Inference("category" if _are_postal_codes(numbers) else "number")


def _are_postal_codes(numbers: np.ndarray) -> bool:
    """Five digits, few values, far apart, unevenly spaced and not round."""
    if numbers.min() < 10_000 or numbers.max() >= 100_000:
        return False
    distinct = np.unique(numbers)
    if not 5 <= len(distinct) <= min(len(numbers) / 10, np.ptp(distinct) / 20) or np.mean(distinct % 5 == 0) >= 0.5:
        return False
    steps = np.diff(distinct)
    return bool(steps.max() > 2 * steps.min())


def _infer_string(words: str, known: pa.Array, is_enum: bool, others: list[pa.Array]) -> Inference:
    labels, counts = most_common(known)
    if not len(labels):
        return Inference("category" if is_enum else "text")
    sample = evenly_sampled(labels, JUDGED_LABELS)
    if reason := why_labels_are_keys(words, sample):
        return Inference("key", reason)
    total = counts.sum()
    unseen = (counts == 1).sum() / total  # Good-Turing: the chance that the next value is a new one
    spaces = pc.mean(pc.count_substring(sample, " ")).as_py()
    single_words = spaces < 0.5 and matches(sample, r"^[[:ascii:]\p{Latin}\p{Cyrillic}\p{Greek}]*$").mean() > 0.5
    if is_enum or unseen <= (0.5 if single_words else 0.15) or len(labels) <= min(20, total / 2):
        # A label is copied whole, whereas generated text leaves out what is personal.
        if 2 * holds_contact_details(known, others).sum() < total and not _mention_people(sample):
            return Inference("category")
        return Inference("key", "holds names or contact details") if is_enum else Inference("text")
    if single_words and matches(sample, "[0-9]").mean() > 0.5:
        return Inference("key", "holds codes that rarely repeat")
    return Inference("text")


def holds_contact_details(known: pa.Array, others: list[pa.Array]) -> np.ndarray:
    """Which cells of a column of labels hold somebody's contact detail or account."""
    labels = pc.unique(known)
    suspects = labels.filter(pa.array(contacts.may_hold_details(labels))).to_pylist()
    found = {label: details for label in suspects if (details := contacts.personal_details(label))}
    if not found:
        return np.zeros(len(known), bool)
    rows = np.flatnonzero(to_mask(pc.is_in(known, pa.array(found, known.type))))
    cells = zip(rows.tolist(), known.take(rows).to_pylist(), strict=True)
    mentions = ((row, detail) for row, label in cells for detail in found[label])
    shared = shared_details(mentions, len(known), [other for other in others if is_readable(other.type)])
    private = [label for label, details in found.items() if any(detail.identity not in shared for detail in details)]
    return to_mask(pc.is_in(known, pa.array(private, known.type)))


def _mention_people(labels: pa.Array) -> bool:
    """Whether most labels are phrases around a name, such as 'Assigned to Ann Lee'."""
    is_phrase = matches(labels, r"(^| )[a-z]+( |$)|: ") & matches(labels, r"[A-ZÀ-Þ][a-zß-ÿ]+\.? [A-ZÀ-Þ][a-zß-ÿ]")
    if len(labels) < 3 or is_phrase.mean() < 0.5:
        return False
    names = NameFinder(labels, set(), set()).known_names()
    return bool(np.mean([any(names.find(label)) for label in labels.to_pylist()]) >= 0.5)
