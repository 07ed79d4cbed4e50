"""Keeps one row's names, contact details and long numbers out of another row's text.

The same filter runs twice: on training targets, so that the model does not learn them, and on fills.
"""

import string
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..stored import Stored
from . import column_names, contacts
from .contacts import Detail
from .name_finder import NameFinder
from .names import KnownNames, name_parts
from .people import holds_names
from .sharing import shared_details
from .values import as_text, is_string, most_common

# Without them the sentence would lose its subject or object. A bare number or domain is simply left out.
PLACEHOLDERS = {"name": "[name]", "email": "[email]", "link": "[link]", "address": "[address]", "iban": "[account]"}
PHONE_PLACEHOLDER = "[phone]"
MAX_LABEL_WORDS = 6
CODE_CHARACTERS = string.ascii_letters + string.digits


class Privacy(Stored):
    """What is personal in one column's texts. The defaults know no names, and judge details by their form alone."""

    names: tuple[str, ...] = ()  # this field and the next are those of `KnownNames`
    doubtful_names: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()  # details and names that many unrelated rows have, and that are ordinary content
    leaves_placeholders: bool = False

    @classmethod
    def fit(cls, texts: pa.Array, other_columns: Mapping[str, pa.Array]) -> "Privacy":
        """`other_columns` hold the same rows."""
        people, labels = _words_of_people_and_labels(other_columns)
        found = NameFinder(texts.drop_null(), people, labels).known_names()
        everything = cls(tuple(sorted(found.sure)), tuple(sorted(found.doubtful)))
        rows = np.flatnonzero(everything._may_hold_details(texts))
        mentions = [
            (row, detail)
            for row, text in zip(rows.tolist(), texts.take(rows).to_pylist(), strict=True)
            for detail in everything._private_details(text)
        ]
        # Those who are listed in a column of people stay private, however many rows name them.
        unlisted = [(row, d) for row, d in mentions if not (d.kind == "name" and people.issuperset(name_parts(d.text)))]
        shared = shared_details(unlisted, len(texts), list(other_columns.values()))
        return cls(everything.names, everything.doubtful_names, tuple(sorted(shared)), leaves_placeholders=True)

    def keep_own_details(self, texts: pa.Array, own_cells: list[pa.Array]) -> pa.Array:
        """Takes out each name, contact detail and long number that is not in one of the same row's other cells."""
        flagged = self._may_hold_details(texts)
        if not flagged.any():
            return texts
        rows = np.flatnonzero(flagged)
        cells = [as_text(array.take(rows)).fill_null("").to_pylist() for array in own_cells]
        cleaned = [
            self._without_foreign(text, "\n".join(own))
            for text, *own in zip(texts.take(rows).to_pylist(), *cells, strict=True)
        ]
        return pc.replace_with_mask(texts, pa.array(flagged), pa.array(cleaned, texts.type))

    @cached_property
    def _known_names(self) -> KnownNames:
        return KnownNames(frozenset(self.names), frozenset(self.doubtful_names))

    @cached_property
    def _shared(self) -> frozenset[str]:
        return frozenset(self.shared)

    def _may_hold_details(self, texts: pa.Array) -> np.ndarray:
        return contacts.may_hold_details(texts) | self._known_names.may_be_in(texts)

    def _private_details(self, text: str) -> Iterator[Detail]:
        """In the order of the text. A name inside an address is part of the address."""
        end = 0
        for detail in sorted([*contacts.find_details(text), *self._known_names.find(text)], key=lambda d: d.start):
            if detail.start >= end:
                end = detail.end
                if detail.identity not in self._shared:
                    yield detail

    def _without_foreign(self, text: str, own: str) -> str:
        cleaned = text
        # Taking one detail out can join its neighbours into another.
        while foreign := [detail for detail in self._private_details(cleaned) if not _is_own(detail, own)]:
            for detail in reversed(foreign):
                before, after = cleaned[: detail.start], cleaned[detail.end :]
                placeholder = _placeholder(detail) if self.leaves_placeholders else ""
                if self.leaves_placeholders and detail.kind == "number":
                    before, after, placeholder = _without_rest_of_code(before, after, placeholder)
                cleaned = (before + placeholder if placeholder else before.removesuffix(" ")) + after
        return text if cleaned == text else cleaned.strip()


def _is_own(detail: Detail, own: str) -> bool:
    if detail.kind == "name":
        return set(name_parts(detail.text)) <= set(name_parts(own))
    if detail.kind == "domain":
        return detail.identity.split(".")[-2] in own.lower()
    # Whole details only: ann@example.com is somebody else's, though it is part of joann@example.com.
    return any(detail.identity == other.identity for other in contacts.find_details(own))


def _without_rest_of_code(before: str, after: str, placeholder: str) -> tuple[str, str, str]:
    """A number inside a code such as 'ess415213vio' takes the whole code with it, or a new word would be left."""
    trimmed = before.rstrip(CODE_CHARACTERS), after.lstrip(CODE_CHARACTERS)
    return (before, after, placeholder) if trimmed == (before, after) else (*trimmed, "")


def _placeholder(detail: Detail) -> str:
    if detail.kind == "number" and not detail.text.isdigit() and contacts.is_phone(detail.text):
        return PHONE_PLACEHOLDER
    return PLACEHOLDERS.get(detail.kind, "")


def _words_of_people_and_labels(columns: Mapping[str, pa.Array]) -> tuple[set[str], set[str]]:
    """The words in the columns of personal names, and those in short labels that repeat."""
    people: set[str] = set()
    labels: set[str] = set()
    for name, column in columns.items():
        if not is_string(column.type):
            continue
        values, counts = most_common(column)
        words = column_names.name_words(name)
        if holds_names(words, values) or (column_names.CONTACT.search(words) and "name" in words):
            people.update(name_parts(" ".join(values.to_pylist())))
        elif counts[counts > 1].sum() >= counts.sum() / 2:
            short = values.filter(pc.less(pc.count_substring(values, " "), MAX_LABEL_WORDS))
            labels.update(name_parts(" ".join(short.to_pylist())))
    return people, labels
