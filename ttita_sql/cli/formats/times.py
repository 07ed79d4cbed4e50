"""Dates and times of day as people write them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from ...database.names import literal
from .readings import Reading, cast_reading

ISO_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
ISO_CLOCK = r"[0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,6})?)?"
DATE_FORMATS = [
    *(
        separator.join(fields)
        for separator in "/.-"
        for fields in (
            ("%Y", "%m", "%d"),
            *((*order, year) for year in ("%Y", "%y") for order in (("%d", "%m"), ("%m", "%d"))),
        )
    ),
    *(
        form.format(month=month)
        for form in (
            "%d {month} %Y",
            "%d-{month}-%Y",
            "%d-{month}-%y",
            "%d {month} %y",
            "%d{month}%Y",
            "{month} %d, %Y",
            "{month} %d %Y",
        )
        for month in ("%b", "%B")
    ),
]
CLOCK_FORMATS = ["%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H.%M.%S"]
# DuckDB's strptime is lenient, taking 08 for the year 8, so each text must match these too.
FIELD_PATTERNS = {
    "Y": "[12][0-9]{3}",
    "b": "[A-Za-z]{3}",
    "B": "[A-Za-z]{3,9}",
    "p": "[AaPp][Mm]",
    **dict.fromkeys("yMS", "[0-9]{2}"),
    **dict.fromkeys("mdHI", "[0-9]{1,2}"),
}


@cache
def _pattern(time_format: str) -> str:
    """A regular expression with a group for each field."""
    return re.sub("%(.)", lambda field: f"({FIELD_PATTERNS[field[1]]})", time_format.replace(".", r"\."))


def field_order(time_format: str) -> str:
    """'dm' for a format in which the day comes first, 'md' if the month does, and '' for any other."""
    order = "".join(re.findall("%-?([dmYybB])", time_format)[:2])
    return order if order in ("dm", "md") else ""


def time_readings(sample: list[str], trained_type: str = "") -> Iterator[Reading]:
    """The readings that a column's first texts suggest, plainest first."""
    sample = [text for text in sample if re.fullmatch(r"[\w ,./:+-]{4,40}", text) and re.search("[0-9]{2}", text)]
    if all(re.fullmatch(r"[-+]?[0-9]*[.,]?[0-9]*", text) for text in sample):
        return
    yield from _iso_readings(sample, trained_type)
    for date_format in DATE_FORMATS:
        if dated := [text for text in sample if re.match(_pattern(date_format), text)]:
            with_clocks = [f"{date_format}{gap}{clock}" for gap in (" ", ", ") for clock in CLOCK_FORMATS]
            used = [each for each in with_clocks if any(re.fullmatch(_pattern(each), text) for text in dated)]
            formats = [*used, date_format]
            reading = formatted_reading(formats, _as_padded(formats[0], dated))
            # A year of two digits leaves the century open, so other formats get such a date as it is written.
            yield replace(
                reading,
                pattern="|".join(map(_pattern, formats)),
                convention=date_format,
                lossless="%y" not in date_format,
            )
    for clock in CLOCK_FORMATS:
        if timed := [text for text in sample if re.fullmatch(_pattern(clock), text)]:
            reading = formatted_reading([clock], _as_padded(clock, timed))
            # 3:05 may as well be minutes and seconds, or a score.
            yield replace(reading, pattern=_pattern(clock), convention=clock, lossless=clock != "%H:%M")


def _iso_readings(sample: list[str], trained_type: str) -> Iterator[Reading]:
    separator = "T" if any("T" in text for text in sample) else " "
    in_utc = any(text.endswith("Z") for text in sample)
    has_seconds = any(text.count(":") > 1 for text in sample)

    def spell(value: str) -> str:
        text = f"replace({value}::VARCHAR, ' ', '{separator}')"
        return text if has_seconds else f"regexp_replace({text}, ':00$', '')"

    def spell_zoned(value: str) -> str:
        return f"""({spell(f"timezone('UTC', {value})")} || '{"Z" if in_utc else "+00:00"}')"""

    yield cast_reading("TIMESTAMP" if trained_type == "TIMESTAMP" else "DATE", ISO_DATE, spell_date)
    yield cast_reading("TIMESTAMP", f"{ISO_DATE}([T ]{ISO_CLOCK})?", spell)
    yield cast_reading("TIMESTAMPTZ", f"{ISO_DATE}[T ]{ISO_CLOCK}(Z|[-+][0-9]{{2}}(:?[0-9]{{2}})?)", spell_zoned)
    yield cast_reading("TIME", ISO_CLOCK, spell)


def spell_date(value: str) -> str:
    return f"replace({value}::VARCHAR, ' 00:00:00', '')"


def formatted_reading(formats: list[str], written: str) -> Reading:
    """Parses by whichever of the strptime formats fits, and spells by `written`."""
    has_date, has_clock = (re.search(f"%-?[{fields}]", " ".join(formats)) for fields in ("YyGcx", "HIcX"))
    sql_type = "DATE" if not has_clock else "TIMESTAMP" if has_date else "TIME"
    choices = ", ".join(map(literal, formats))
    day = "DATE '2000-01-01' + " if sql_type == "TIME" else ""  # strftime takes no bare time
    return Reading(
        sql_type,
        lambda cell: f"try_strptime({cell}, [{choices}])::{sql_type}",
        lambda value: f"strftime({day}{value}, {literal(written)})",
    )


def _as_padded(time_format: str, texts: list[str]) -> str:
    """The format with no leading zero in the fields where the texts have none."""
    fields = re.findall("%.", time_format)
    matches = [match for text in texts if (match := re.fullmatch(_pattern(time_format), text))]
    for index, field in enumerate(fields, 1):
        if any(len(match[index]) == 1 for match in matches):
            time_format = time_format.replace(field, f"%-{field[1]}")
    return time_format
