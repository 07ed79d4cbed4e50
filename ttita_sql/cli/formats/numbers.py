"""Numbers as people write them, each in a type that loses no digit. Codes such as 00123 and +4917012345 stay text."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ...database.names import literal
from .readings import Reading, fit, holds

POINT, COMMA = ".", ","
SPACERS = " \u00a0\u202f'’"  # what groups thousands under either decimal mark
MINUS = "\u2212"
BIGINT_DIGITS, DOUBLE_DIGITS, DECIMAL_DIGITS = 18, 15, 38  # how many digits each type always holds
WITH_UNIT = re.compile(
    r"[-+\u2212(]?([A-Z]{0,2}[$€£¥₹]\s?)?[^A-DF-Za-df-z]*?[0-9](\s?[%€£$]|\s?°[CF]?|\s[^\W\d]{1,3})?\)?"
)


class NumberStyle(NamedTuple):
    mark: str = POINT
    grouping: str = ""  # between thousands
    prefix: str = ""  # a currency
    suffix: str = ""  # a currency, a unit or %
    brackets: bool = False  # (1.50) is negative, as in accounts

    def pattern(self) -> str:
        mark, prefix, suffix = map(_escape, (self.mark, self.prefix, self.suffix))
        grouped = f"|[1-9][0-9]{{0,2}}({_escape(self.grouping)}[0-9]{{3}})+" if self.grouping else ""
        whole, fraction = f"(0|[1-9][0-9]*{grouped})", f"{mark}[0-9]+"
        # 12E3 is a code, so an exponent needs a sign or a fraction before it.
        digits = f"({whole}|{whole}?{fraction})([eE][-+][0-9]{{1,3}})?|{whole}{fraction}[eE][0-9]{{1,3}}"
        sign, amount = f"[-+{MINUS}]?", f"({digits}|inf|Inf|Infinity){suffix}"
        bracketed = rf"|\({prefix}{amount}\)" if self.brackets else ""
        return f"({sign}{prefix}|{prefix}{sign}){amount}{bracketed}"

    def replacements(self) -> list[tuple[str, str]]:
        """What turns a text of this style into one that SQL casts."""
        pairs = [(self.prefix, ""), (self.suffix, ""), (self.grouping, ""), (self.mark, POINT), (MINUS, "-")]
        pairs += [("(", "-"), (")", "")] if self.brackets else []
        return [(old, new) for old, new in pairs if old and old != new]

    def parse(self, cell: str, sql_type: str) -> str:
        for old, new in self.replacements():
            cell = f"replace({cell}, {literal(old)}, {literal(new)})"
        return f"try_cast({cell} AS {sql_type})"

    def spell(self, value: str, decimals: int) -> str:
        """With at least `decimals` digits after the mark, and more only where the value needs them."""
        text = f"ltrim({value}::VARCHAR, '-')"
        whole = f"split_part({text}, '.', 1)"
        if self.grouping:
            whole = f"replace(format('{{:,}}', {whole}::HUGEINT), ',', {literal(self.grouping)})"
        needed = f"rtrim(split_part({text}, '.', 2), '0')"
        fraction = f"rpad({needed}, greatest(length({needed}), {decimals})::INTEGER, '0')"
        digits = f"""CASE WHEN regexp_matches({text}, '[a-z]') THEN replace({text}, '.', '{self.mark}')
                          ELSE rtrim({whole} || '{self.mark}' || {fraction}, '{self.mark}') END"""
        return f"(if({value} < 0, '-', '') || {literal(self.prefix)} || {digits} || {literal(self.suffix)})"


def _escape(text: str) -> str:
    return re.sub(r"([.$^()])", r"\\\1", text)


def number_styles(sample: list[str]) -> Iterator[NumberStyle]:
    """The styles that a column's first texts suggest, plainest first."""
    seen = "".join(sample)
    units = [match.groups("") for text in sample if (match := WITH_UNIT.fullmatch(text))]
    if not units:
        return
    prefix, suffix = max(units, key=units.count)
    brackets = "(" in seen and bool(prefix or POINT in seen or COMMA in seen)
    for mark, other in (POINT, COMMA), (COMMA, POINT):
        for grouping in ["", *(each for each in other + SPACERS if each in seen)]:
            if mark == POINT or mark in seen or grouping == POINT:
                yield NumberStyle(mark, grouping, prefix, suffix, brackets)


def number_reading(style: NumberStyle, texts: pa.Array, trained_type: str = "") -> Reading | None:
    """The reading of those texts that have this style, or None if a number would not say all that they do."""
    written = plain = texts.filter(fit(texts, style.pattern()))
    for old, new in style.replacements():
        plain = pc.replace_substring(plain, old, new)
    if not len(plain) or _are_codes(style, written, plain):
        return None
    parts = pc.extract_regex(plain, r"^[-+]?(?P<whole>[0-9]*)\.?(?P<fraction>[0-9]*)")
    whole_digits = pc.max(pc.binary_length(parts.field("whole"))).as_py()
    decimals = pc.min_max(pc.binary_length(parts.field("fraction"))).as_py()
    if not holds(plain, "[^-+0-9]") and whole_digits <= BIGINT_DIGITS:
        sql_type = "DOUBLE" if trained_type.startswith(("DOUBLE", "FLOAT", "DECIMAL")) else "BIGINT"
    else:
        sql_type = "DOUBLE" if holds(plain, "[^-+0-9]") else ""
    if sql_type != "BIGINT" and not (sql_type and _doubles_print_as(plain)):
        trained_decimals = int(match[1]) if (match := re.fullmatch(r"DECIMAL\(.*, ?(\d+)\)", trained_type)) else 0
        scale = max(decimals["max"], trained_decimals)
        if scale and whole_digits + scale <= DECIMAL_DIGITS and not holds(plain, "[eEiI]"):
            sql_type = f"DECIMAL({DECIMAL_DIGITS},{scale})"
        elif not (holds(plain, "[eE]") and all(map(_is_a_printed_double, plain.to_pylist()))):
            return None
    return Reading(
        sql_type,
        lambda cell: style.parse(cell, sql_type),
        lambda value: style.spell(value, decimals["min"]),
        style.pattern(),
        convention=style.mark if holds(written, "[0-9][.,]|[.,][0-9]") else "",
        lossless=not (style.prefix or style.suffix),
    )


def _are_codes(style: NumberStyle, written: pa.Array, plain: pa.Array) -> bool:
    if holds(plain, r"^\+") and not holds(plain, "^-"):  # telephone numbers; changes go both ways
        return True
    lengths = pc.min_max(pc.utf8_length(written)).as_py()
    in_groups = bool(style.grouping) and holds(written, f"({_escape(style.grouping)}[0-9]{{3}}){{2}}$")
    return in_groups and lengths["min"] == lengths["max"]  # such as 170 555 019


def _doubles_print_as(plain: pa.Array) -> bool:
    """Whether each number comes back from a DOUBLE with the same digits."""
    long = plain.filter(pc.or_(pc.greater(pc.binary_length(plain), DOUBLE_DIGITS), fit(plain, ".*[eE].?[0-9]{3}")))
    long = pc.utf8_ltrim(long, "+")
    respelled = long.filter(pc.not_equal(long.cast(pa.float64()).cast(long.type), long))
    return all(Decimal(repr(float(text))) == Decimal(text) for text in respelled.to_pylist())


def _is_a_printed_double(text: str) -> bool:
    """Such as 1.000000000000000056e-01, which is how numpy.savetxt writes 0.1."""
    digits = len(Decimal(text).as_tuple().digits)
    return Decimal(f"{float(text):.{digits - 1}e}") == Decimal(text)
