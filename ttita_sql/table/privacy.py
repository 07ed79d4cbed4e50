"""Keeps one row's contact details and long numbers out of another row's text.

The same filter runs twice: on training targets, so that the model does not learn them, and on fills.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .values import TEXT, as_text, matches

# These patterns run in both RE2 and Python, so they use only the syntax that the two share.
EMAIL = r"[^\s@<>(),;:\"]{1,64}@[^\s@<>(),;:\".]{1,63}(?:\.[^\s@<>(),;:\".!?]{1,63})+"
URL = (
    r"(?:(?:https?|ftp)://|www\.)[^\s<>\"]*[^\s<>\".,;:!?)]"
    r"|\b(?:[a-z0-9-]{1,63}\.){1,8}(?:(?:com|org|net|edu|gov|io|info|biz|co\.uk)\b|[a-z]{2,6}/)(?:/?[^\s<>\"]*[^\s<>\".,;:!?)])?"
)
PHONE = r"\+?\(?[0-9０-９](?:[ ()./-]{0,3}[0-9０-９]){6,}"
LONG_NUMBER = r"[0-9０-９]{6,}"
STREET = (
    r"\b[0-9]{1,5}[a-z]? (?:[a-z0-9.']+ ){1,2}(?:street|avenue|boulevard|blvd|ave|rd)\b"
    r"|(?-i:\b[0-9]{1,5}[A-Za-z]? (?:[A-Z][a-z.']+ ){1,3}(?:St|Road|Lane|Ln|Drive|Dr|Way|Court|Ct|Place|Terrace)\b)"
)
PRIVATE = f"(?i)(?:{EMAIL}|{URL}|{PHONE}|{LONG_NUMBER}|{STREET})"
# ASCII word boundaries, as in RE2: a URL may follow a Chinese character directly.
PRIVATE_SPAN = re.compile(f"(?i) ?({PRIVATE.removeprefix('(?i)')})", re.ASCII)


def remove_private(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, PRIVATE, "")


def keep_own_details(texts: pa.Array, own_cells: list[pa.Array]) -> pa.Array:
    """Removes each address or long number that is not in one of the same row's other cells."""
    flagged = matches(texts, PRIVATE)
    if not flagged.any():
        return texts
    rows = np.flatnonzero(flagged)
    cells = [as_text(array.take(rows)).fill_null("").to_pylist() for array in own_cells]
    cleaned = [
        _without_foreign(text, "\n".join(own).lower())
        for text, *own in zip(texts.take(rows).to_pylist(), *cells, strict=True)
    ]
    return pc.replace_with_mask(texts, pa.array(flagged), pa.array(cleaned, TEXT))


def _without_foreign(text: str, own: str) -> str:
    # Whole details only: ann@example.com is somebody else's, though it is part of joann@example.com.
    allowed = set(PRIVATE_SPAN.findall(own))

    def keep(span: re.Match[str]) -> str:
        return span[0] if span[1].lower() in allowed else ""

    # Removing one span can join its neighbours into another.
    while (cleaned := PRIVATE_SPAN.sub(keep, text)) != text:
        text = cleaned
    return text.strip()
