"""Chooses between readings that fit a column equally: 1,234 and 01/02/2003. The rest of the file often tells."""

from collections.abc import Iterable

from ..flags import Flags
from .numbers import COMMA, POINT
from .questions import Answer, Question
from .readings import Reading
from .times import field_order


class Conventions:
    def __init__(self, flags: Flags, delimiter: str | None, columns: Iterable[list[Reading]]) -> None:
        """`columns` has the readings that fit each column. A workbook has no delimiter."""
        certain = {readings[0].convention for readings in columns if len(readings) == 1}
        self.marks = certain & {POINT, COMMA}
        given_formats = flags["date_format"] or []
        self.date_formats = {*given_formats, *certain}
        self.orders = {field_order(each) for each in given_formats or certain} - {""}
        self.decimal_comma, self.delimiter = flags["decimal_comma"], delimiter

    def choose(self, name: str, example: str, readings: list[Reading]) -> Reading | Question | None:
        """None leaves the column as text."""
        if readings[0].convention in (POINT, COMMA):
            return self._choose_mark(name, example, {reading.convention: reading for reading in readings})
        if len(readings) == 1:
            return readings[0]
        return self._choose_format(name, example, readings)

    def _choose_mark(self, name: str, example: str, by_mark: dict[str, Reading]) -> Reading | Question | None:
        has_comma = COMMA in example
        # A workbook's own numbers arrive with a point, whatever its texts use.
        if COMMA not in by_mark or (self.delimiter is None and POINT in by_mark and not has_comma):
            return by_mark[POINT]
        if self.decimal_comma is not None:
            return by_mark.get(COMMA if self.decimal_comma else POINT)
        if POINT not in by_mark:
            # Between other delimiters, 1,2 may as well list the answers 1 and 2.
            if self.delimiter == ";" or POINT in example:
                return by_mark[COMMA]
        elif not has_comma:
            if COMMA not in self.marks:
                return by_mark[POINT]
        elif self.delimiter == ";":
            if POINT not in self.marks:
                return by_mark[COMMA]
        elif self.marks == {POINT}:
            return by_mark[POINT]
        is_likely = POINT not in by_mark or COMMA in self.marks or self.delimiter == ";"
        meanings = {True: "the comma is the decimal mark", False: "the comma is no decimal mark"}
        return Question(
            f"Column {name!r} has values such as {example!r}.",
            Answer("decimal_comma", is_likely),
            f"If {meanings[is_likely]}",
            f"Otherwise set {Answer('decimal_comma', not is_likely)}.",
        )

    def _choose_format(self, name: str, example: str, readings: list[Reading]) -> Reading | Question:
        by_order = {field_order(reading.convention): reading for reading in reversed(readings)}
        if len(by_order) == 1:  # such as 'May', which is both the short and the full name
            return readings[0]
        if len(self.orders) == 1 and len(by_order) == 2 and "" not in by_order:
            return by_order[next(iter(self.orders))]
        if len(known := [reading for reading in readings if reading.convention in self.date_formats]) == 1:
            return known[0]
        likely, *others = (Answer("date_format", reading.convention) for reading in readings)
        return Question(
            f"Column {name!r} has dates such as {example!r}.",
            likely,
            "If the day comes first",
            f"Otherwise set {' or '.join(map(str, others))}.",
        )
