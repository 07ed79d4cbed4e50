"""A known text as a template, with a slot wherever it quotes a cell of its own row."""

import re
from collections.abc import Sequence

import pyarrow as pa

from ...table.garbling import WORD, spelled_words
from ...table.values import as_text

FIRST_SLOT = 0xF0000  # slots are characters of a private use area
SLOT = re.compile(f"[{chr(FIRST_SLOT)}-{chr(FIRST_SLOT + 0xFFFD)}]")
MAX_QUOTED_CHARACTERS = 100
_SPACES = re.compile(" {2,}")

Slots = dict[int, str]  # by each slot's code point, a row's cell


def template(text: str, cells: Sequence[str | None]) -> str:
    """The text with a slot for each cell that it quotes, whatever the case and the marks between the cell's words."""
    for slot, cell in enumerate(cells):
        if cell and len(cell) <= MAX_QUOTED_CHARACTERS and (words := list(WORD.finditer(cell))):
            # The cell's outer marks, as in '£20' or '5%', belong to the slot. Else a fill would have them twice.
            opening, closing = cell[: words[0].start()].strip(), cell[words[-1].end() :].strip()
            for start, end in reversed(_quotes(text, "".join(spelled_words(cell)))):
                text = text[:start].removesuffix(opening) + chr(FIRST_SLOT + slot) + text[end:].removeprefix(closing)
    return text


def templates_of(texts: pa.Array, columns: Sequence[pa.Array]) -> list[str]:
    rows = zip(*(as_text(column).to_pylist() for column in columns), strict=True)
    return list(map(template, texts.to_pylist(), rows))


def _quotes(text: str, quoted: str) -> list[tuple[int, int]]:
    """Where consecutive words of the text spell `quoted`."""
    spans, start, spelled = [], 0, ""
    for word in WORD.finditer(text):
        if not (spelled and quoted.startswith(spelled + word[0].lower())):
            start, spelled = word.start(), ""
        spelled += word[0].lower()
        if spelled == quoted:
            spans.append((start, word.end()))
    return spans


def slots_of(columns: Sequence[pa.Array], rows: int) -> list[Slots]:
    cells = [as_text(column).fill_null("").to_pylist() for column in columns]
    return [dict(enumerate((column[row] for column in cells), FIRST_SLOT)) for row in range(rows)]


def filled(template: str, slots: Slots) -> str:
    text = template.translate(slots)
    return text if text == template else _SPACES.sub(" ", text).strip()  # a slot may have stayed empty
