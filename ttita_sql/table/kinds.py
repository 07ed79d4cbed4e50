"""Infers what a column holds from its type, its name and its values."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import privacy
from .values import as_numbers, is_number, is_string, is_string_list, is_time, matches, most_common

KINDS = ("number", "time", "category", "text", "key", "other")
FILLABLE = KINDS[:4]

ID_NAME = re.compile(
    r"(^| )(id|uuid|guid|key|rowid|rownames|ssn|iban|isbn|vin|passport|serial"
    r"|(account|card|customer|invoice|order|row|serial|tracking|ticket|passport|licen[cs]e|policy) (no|nr|num|number))$"
)
CONTACT_NAME = re.compile(
    r"(^| )(e ?mail|(tele)?phone|tel|mobile|fax|url|website|address|addr|street|ip|login|surname"
    r"|(first|last|full|given|family|middle|maiden|nick|user|customer|client|patient|employee|contact|person|author"
    r"|reviewer|student|owner) ?name)( (line|no|number))?( ?[0-9])?$"
)
PERSON_NAME = re.compile(
    r"^name$|(^| )(author|customer|client|patient|employee|contact|person|owner|reviewer|user|by)$"
)
CODE_NAME = re.compile(r"(^| )(zip|zipcode|postcode|postal|code|fips|sku|naics|sic|plz)$")
PERSON_VALUE = r"^\p{Lu}[\p{L}.'-]*,?( \p{Lu}[\p{L}.'-]*){1,3}$"
CONTACT_VALUE = (
    rf"(?i)^\s*(?:{privacy.EMAIL}|(?:{privacy.URL})/?|{privacy.PHONE}|(?:{privacy.STREET})(?:[,.].{{0,60}})?)\s*$"
)
UUID_VALUE = r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
DATE_OR_DECIMAL_VALUE = (
    r"^([0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}|[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4}|[0-9]+\.[0-9]+)$"
)


class Inference(NamedTuple):
    kind: str
    reason: str = ""  # why it is a key or 'other'


def name_words(name: str) -> str:
    """'CustomerID' and 'customer_id' both become 'customer id'."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def is_readable(arrow_type: pa.DataType) -> bool:
    tests = (is_number, is_time, is_string, is_string_list, pa.types.is_boolean)
    return any(test(arrow_type) for test in tests)


def infer_kind(name: str, arrow_type: pa.DataType, known: pa.Array, sql_type: str) -> Inference:
    """`known` is the column with NULL wherever there is nothing to learn from."""
    if sql_type == "UUID":
        return Inference("key", "holds UUIDs")
    if sql_type == "JSON" or is_string_list(arrow_type) or not is_readable(arrow_type):
        return Inference("other", "has a type that cannot be filled")
    if sql_type.startswith("ENUM") or pa.types.is_boolean(arrow_type):
        return Inference("category")
    if is_time(arrow_type):
        return Inference("time")
    if is_number(arrow_type):
        return _infer_number(name_words(name), as_numbers(known.drop_null()))
    return _infer_string(name_words(name), known)


def _infer_number(words: str, numbers: np.ndarray) -> Inference:
    # By value, not by type: data frames turn integers with gaps into floats.
    if not len(numbers) or (numbers != np.rint(numbers)).any():
        return Inference("number")
    if ID_NAME.search(words) or (CONTACT_NAME.search(words) and numbers.min() >= 1e6):
        return Inference("key", "is named like an identifier")
    if CODE_NAME.search(words):
        return Inference("category")
    if numbers.min() >= 10_000 and numbers.max() < 100_000:
        # Five digits, few values, far apart and not round: postal codes, not amounts.
        distinct = np.unique(numbers)
        if 5 <= len(distinct) <= min(len(numbers) / 10, np.ptp(distinct) / 20) and np.mean(distinct % 5 == 0) < 0.5:
            steps = np.diff(distinct)
            if steps.max() > 2 * steps.min():
                return Inference("category")
    return Inference("number")


def _infer_string(words: str, known: pa.Array) -> Inference:
    labels, counts = most_common(known)
    if not len(labels):
        return Inference("text")
    total = counts.sum()
    unseen = (counts == 1).sum() / total  # Good-Turing: the chance that the next value is a new one
    sample = labels.take(np.linspace(0, len(labels) - 1, min(len(labels), 2_000)).astype(int))
    spaces = pc.mean(pc.count_substring(sample, " ")).as_py()

    def share(pattern: str) -> float:
        return float(matches(sample, pattern).mean())

    if share(UUID_VALUE) > 0.8:
        return Inference("key", "holds UUIDs")
    if share(CONTACT_VALUE) - share(DATE_OR_DECIMAL_VALUE) > 0.6 and not CODE_NAME.search(words):
        return Inference("key", "holds addresses, phone numbers or long numbers")
    if ID_NAME.search(words) and spaces < 2:
        return Inference("key", "is named like an identifier")
    if len(labels) > 3 and spaces < 10:
        if CONTACT_NAME.search(words):
            return Inference("key", "is named like a person's name or contact detail")
        if PERSON_NAME.search(words) and share(PERSON_VALUE) > 0.8:
            return Inference("key", "holds personal names")
    if spaces >= 2 and share(f"(?i){privacy.EMAIL}|{privacy.URL}|{privacy.PHONE}") > share(r"^[0-9 :/.-]*$"):
        return Inference("text")  # a label is copied whole, and these must not reach another row
    single_words = spaces < 0.5 and share(r"^[[:ascii:]\p{Latin}\p{Cyrillic}\p{Greek}]*$") > 0.5
    if unseen <= (0.5 if single_words else 0.15) or len(labels) <= min(20, total / 2):
        return Inference("category")
    if single_words and share("[0-9]") > 0.5:
        return Inference("key", "holds codes that rarely repeat")
    return Inference("text")
