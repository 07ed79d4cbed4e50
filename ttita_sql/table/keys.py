"""Judges whether a column identifies somebody or something, so that its values must never be guessed."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import column_names, contacts
from .people import holds_names
from .values import evenly_sampled, matches

UUID = r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
VALIDATED_VALUES = 100  # validators run in Python, so they see a sample
MIN_DETAIL_SHARE = 0.6  # of the distinct values

MIN_DISTINCT = 20  # fewer values say nothing about how they are spread
MIN_DISTINCT_IN_A_NARROW_RANGE = 200  # with fewer, a bell curve passes for an even spread
SMALLEST_UNNAMED_IDENTIFIER = 100_000
SMALLEST_ACCOUNT_NUMBER = 1e11
KOLMOGOROV_LIMIT = 1.95  # an even spread exceeds it once in a thousand times
# The median log ratio of neighbouring gaps is log(3) between random numbers, and near 0 along a smooth series.
MIN_GAP_IRREGULARITY = 0.4
MAX_CORRELATION = 0.5
UNIX_SECONDS = (6e8, 2.2e9)  # 1989 to 2039
WRITTEN_DATES = (1.8e7, 2.2e7)  # such as 20231231


def why_numbers_are_keys(words: str, numbers: np.ndarray, other_numbers: Iterable[np.ndarray]) -> str | None:
    """`numbers` are whole, or NaN. `other_numbers` are the table's other numeric columns."""
    distinct = np.unique(numbers[~np.isnan(numbers)])
    if column_names.IDENTIFIER.search(words) or (column_names.CONTACT.search(words) and distinct[0] >= 1e6):
        return "is named like an identifier"
    if len(distinct) < MIN_DISTINCT or distinct[0] < 0 or distinct[-1] >= 1e20 or _are_times(distinct):
        return None
    if distinct[0] >= 1e9:
        written = [f"{number:.0f}" for number in evenly_sampled(distinct, VALIDATED_VALUES)]
        if np.mean([contacts.is_card(text) or contacts.is_phone(text, ("US",)) for text in written]) > 0.9:
            return "holds card or phone numbers"
    if column_names.QUANTITY.search(words) or np.mean(distinct % 10 == 0) > 0.5:
        return None
    if column_names.IDENTIFIER_ENDING.search(words) and distinct[-1] >= 1_000 and _are_evenly_spread(distinct):
        return "is named and numbered like an identifier"
    if _look_assigned(distinct) and not any(_go_together(numbers, other) for other in other_numbers):
        return "holds long numbers that are spread like identifiers, not like amounts"
    return None


def _are_times(distinct: np.ndarray) -> bool:
    """Unix times in any unit, and dates written as digits, with or without the time of day."""
    ranges = [np.multiply(UNIX_SECONDS, 1e3**power) for power in range(4)]
    ranges += [np.multiply(WRITTEN_DATES, 10.0**power) for power in (-2, 0, 2, 4, 6)]
    return any(low <= distinct[0] and distinct[-1] <= high for low, high in ranges)


def _look_assigned(distinct: np.ndarray) -> bool:
    """Identifiers are handed out in turn or at random, whereas amounts crowd around a typical size."""
    if np.median(distinct) < SMALLEST_UNNAMED_IDENTIFIER:
        return False
    gaps = np.diff(distinct)
    if np.median(gaps) > 2 and np.median(np.abs(np.diff(np.log(gaps)))) < MIN_GAP_IRREGULARITY:
        return False
    if distinct[0] >= SMALLEST_ACCOUNT_NUMBER and distinct[-1] < 10 * distinct[0] and np.ptp(distinct) > 1e9:
        return True
    is_wide = distinct[-1] > 4 * distinct[0] and len(distinct) >= 2 * MIN_DISTINCT
    return (is_wide or len(distinct) >= MIN_DISTINCT_IN_A_NARROW_RANGE) and _are_evenly_spread(distinct)


def _are_evenly_spread(distinct: np.ndarray) -> bool:
    places = (distinct - distinct[0]) / np.ptp(distinct)
    distance = np.abs(places - np.linspace(0, 1, len(distinct))).max()
    return bool(distance < max(0.03, KOLMOGOROV_LIMIT / np.sqrt(len(distinct))))


def _go_together(numbers: np.ndarray, other: np.ndarray) -> bool:
    """An identifier says nothing about a measurement."""
    rows = evenly_sampled(np.flatnonzero(np.isfinite(numbers) & np.isfinite(other)), 20_000)
    ranks = [np.searchsorted(np.sort(column[rows]), column[rows]) for column in (numbers, other)]
    if len(rows) < MIN_DISTINCT or not all(rank.any() for rank in ranks):
        return False
    return bool(abs(np.corrcoef(ranks)[0, 1]) > MAX_CORRELATION)


def why_labels_are_keys(words: str, labels: pa.Array) -> str | None:
    """`labels` are distinct values of a column of strings."""
    spaces = pc.mean(pc.count_substring(labels, " ")).as_py()
    if matches(labels, UUID).mean() > 0.8:
        return "holds UUIDs"
    if not column_names.CODE.search(words) and _are_contact_details(labels):
        return "holds addresses, phone numbers or long numbers"
    if column_names.IDENTIFIER.search(words) and spaces < 2:
        return "is named like an identifier"
    if column_names.CONTACT.search(words) and len(labels) > 3 and spaces < 10:
        return "is named like a person's name or contact detail"
    return "holds personal names" if holds_names(words, labels) else None


def _are_contact_details(labels: pa.Array) -> bool:
    if contacts.may_hold_details(labels).mean() <= MIN_DETAIL_SHARE:
        return False
    sample = evenly_sampled(labels, VALIDATED_VALUES).to_pylist()
    return bool(np.mean([_is_contact_detail(label.strip()) for label in sample]) > MIN_DETAIL_SHARE)


def _is_contact_detail(label: str) -> bool:
    """Whether there is little else in it. A street address goes on with its town."""
    details = [detail for detail in contacts.find_details(label) if detail.kind != "domain"]
    if details and details[0].kind == "address" and details[0].start == 0:
        return len(label) - details[0].end <= 60
    if len(details) == 1 and details[0].kind == "number" and len(details[0].identity) < 7:
        return False  # six digits are as often a postal code or a month
    return 2 * sum(len(detail.text) for detail in details) >= len(label)
