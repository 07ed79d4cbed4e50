"""Tells content that many unrelated rows share, such as a help line or a brand, from one person's details."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from . import contacts
from .contacts import Detail
from .lexicon import lexicon
from .values import as_text

MIN_ROWS = 10
MIN_DOMAIN_ROWS = 3  # a domain with no path is seldom anyone's own
# A shared detail also stands out among those of its kind, which 30 regular customers' addresses do not.
MIN_SHARE_OF_MENTIONS = 0.15
MIN_SHARE_OF_CONTACTS = 0.4
MIN_TIMES_THE_MEDIAN = 10
MAX_SHARE_WITH_NAMES = 0.2
MIN_TIED_SHARE = 0.8
MAX_LABELS = 20  # a column of more values can be what identifies a person


def shared_details(
    mentions: Iterable[tuple[int, Detail]], row_count: int, other_columns: Sequence[pa.Array]
) -> set[str]:
    """The identities of the details that are ordinary content. Each mention comes with its row."""
    rows_of: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    examples = {}
    for row, detail in mentions:
        rows_of[detail.kind][detail.identity].add(row)
        examples[detail.identity] = detail
    candidates = [
        (examples[identity], np.array(list(rows)))
        for kind, of_kind in rows_of.items()
        for identity, rows in _frequent(kind, of_kind, examples, row_count).items()
    ]
    codes = [_codes(column) for column in other_columns] if candidates else []
    identifying = [column for column in codes if column.max() > MAX_LABELS]
    return {
        detail.identity
        for detail, rows in candidates
        if not any(_are_tied(rows, column) for column in (codes if _reaches_a_person(detail) else identifying))
    }


def _frequent(
    kind: str, rows_of: dict[str, set[int]], examples: dict[str, Detail], row_count: int
) -> dict[str, set[int]]:
    if kind == "domain":
        return {identity: rows for identity, rows in rows_of.items() if len(rows) >= MIN_DOMAIN_ROWS}
    counts = [len(rows) for rows in rows_of.values()]
    mentions, median = sum(counts), float(np.median(counts))
    if kind == "name" and mentions >= MAX_SHARE_WITH_NAMES * row_count:
        median = np.inf  # where texts are about people, some names are far commoner than others

    def stands_out(detail: Detail, rows: int) -> bool:
        if contacts.is_card(detail.text) or contacts.is_mobile(detail.text) or _is_a_persons_mailbox(detail):
            return False
        share = MIN_SHARE_OF_CONTACTS if _reaches_a_person(detail) else MIN_SHARE_OF_MENTIONS
        return rows >= min(share * mentions, MIN_TIMES_THE_MEDIAN * median) or contacts.is_public_contact(detail)

    return {
        key: rows for key, rows in rows_of.items() if len(rows) >= MIN_ROWS and stands_out(examples[key], len(rows))
    }


def _is_a_persons_mailbox(detail: Detail) -> bool:
    mailbox = detail.identity.partition("@")[0]
    return detail.kind == "email" and any(map(lexicon().is_only_name, re.findall(r"[^\W\d_]{3,}", mailbox)))


def _reaches_a_person(detail: Detail) -> bool:
    """Such a detail stays private even if all that its rows have in common is a label of a few."""
    if detail.kind in ("name", "domain") or contacts.is_public_contact(detail):
        return False
    return detail.kind != "number" or detail.text.startswith(("+", "(")) or contacts.is_phone(detail.text)


def _codes(column: pa.Array) -> np.ndarray:
    """A number from 1 for each distinct value, and 0 for NULL."""
    return as_text(column).dictionary_encode().indices.fill_null(-1).to_numpy() + 1


def _are_tied(rows: np.ndarray, codes: np.ndarray) -> bool:
    """Whether these rows have a value in common that most other rows lack, as one customer's rows do."""
    values, counts = np.unique(codes[rows][codes[rows] > 0], return_counts=True)
    if not len(values) or counts.max() < max(MIN_TIED_SHARE * counts.sum(), len(rows) / 2):
        return False
    elsewhere = np.count_nonzero(codes == values[counts.argmax()]) - counts.max()
    return bool(2 * elsewhere < len(codes) - len(rows))
