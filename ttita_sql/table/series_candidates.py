"""The entities and periods that could order a table, because together they tell its rows apart."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice, permutations
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .column_names import name_words
from .series import as_times
from .table import Table
from .values import SECONDS_PER_DAY, as_numbers, is_number, is_string

LEAST_PLACED = 0.9  # the share of rows that need an entity and a period of their own
LEAST_DENSITY = 0.1  # the share of all entities' periods that the rows of a panel fill
LEAST_UNEVEN_DENSITY = 0.25  # likewise where the periods are not evenly spaced, as visits after 1, 2, 4 and 8 weeks
FEWEST_ENTITIES_AT_ONCE = 2.5  # on average, for uneven periods to be a schedule that entities share
MAX_PERIODS, MAX_ENTITIES = 24, 24
LEAST_DIVIDED_DENSITY = 0.6
MAX_PERIOD_PARTS, MOST_SUBPERIODS = 5, 1_440
MAX_ROWS = 10_000
YEARS = (1500, 2200)
TIME_NAME = re.compile(
    r"\b(t|ts|time|timestamp|epoch|date|year|yr|quarter|month|week|day|hour|minute|second|period|wave|visit|step|age)s?\b"
)


class Entity(NamedTuple):
    name: str
    codes: np.ndarray  # the rank of each row's value, and -1 for NULL
    size: int


class Period(NamedTuple):
    name: str
    codes: np.ndarray
    size: int
    is_time: bool  # by its type, its name or its values, where any other number could be an amount
    is_even: bool  # whether most of its steps are the same
    distinct: np.ndarray  # its values in order
    subperiod: str | None = None  # as in `Series`
    subperiod_unit: float = 0.0


class Candidate(NamedTuple):
    entity: Entity | None
    period: Period

    @property
    def density(self) -> float:
        return len(self.period.codes) / (self.period.size * (self.entity.size if self.entity else 1))

    @property
    def is_regular(self) -> bool:
        """Whether the rows follow a schedule, and are not events that happen at any time."""
        if self.period.is_even:
            return self.density >= LEAST_DENSITY
        is_shared = len(self.period.codes) >= FEWEST_ENTITIES_AT_ONCE * self.period.size
        return is_shared and self.density >= LEAST_UNEVEN_DENSITY


def find_candidates(table: Table, kinds: Mapping[str, str]) -> list[Candidate]:
    """The most natural come first: those with a time, with every row's entity known, and then those that leave the fewest holes."""
    names = [name for name in kinds if kinds[name] != "other"]
    names = [name for name in names if table[name].null_count <= (1 - LEAST_PLACED) * len(table)]
    periods = [period for name in names if (period := _as_period(name, table[name], kinds[name]))]
    periods = [*_divided_periods(periods), *periods]
    periods = sorted(periods, key=lambda period: (not period.is_time, not period.is_even))[:MAX_PERIODS]
    if not periods:
        return []
    labels_first = sorted(names, key=lambda name: kinds[name] == "number")
    entities = list(islice(_entities(table, labels_first, kinds), MAX_ENTITIES))
    candidates = []
    for period in periods:
        # The rows of a few whole periods show repeats as well as all rows do.
        rows = np.flatnonzero(period.codes % -(-len(table) // MAX_ROWS) == 0)
        for entity in None, *(entity for entity in entities if entity.name not in (period.name, period.subperiod)):
            candidate = Candidate(entity, period)
            if candidate.density <= 1 / LEAST_PLACED and (period.is_time or candidate.is_regular):
                slots = period.codes[rows] + (entity.codes[rows] * len(table) if entity else 0)
                if (np.unique(slots, return_counts=True)[1] == 1).sum() >= LEAST_PLACED * len(rows):
                    candidates.append(candidate)

    def unnaturalness(each: Candidate) -> tuple[bool, bool, bool, float]:
        # A number with gaps that hardly varies within the true entity, such as a town's altitude, is only its trait.
        has_gaps = each.entity is not None and table[each.entity.name].null_count > 0
        return not each.period.is_time, not each.is_regular, has_gaps, -round(each.density, 2)

    return sorted(candidates, key=unnaturalness)


def rank_codes(column: pa.Array) -> np.ndarray:
    encoded = column.dictionary_encode()
    ranks = pc.rank(encoded.dictionary).cast(pa.int64()).take(encoded.indices)
    return ranks.fill_null(0).to_numpy() - 1


def _as_period(name: str, column: pa.Array, kind: str) -> Period | None:
    if is_number(column.type) and kind not in ("number", "time"):
        return None
    times = as_times(column)
    is_known = np.isfinite(times)
    distinct = np.unique(times[is_known])
    if len(distinct) < 2 or is_known.mean() < LEAST_PLACED:
        return None
    steps = np.diff(distinct / 2)  # halved, so that 1e308 stays finite
    # Months differ in length, and years written as 1949.083 are rounded.
    is_even = bool(np.isclose(steps, np.quantile(steps, 0.5, method="lower"), rtol=0.11, atol=0).mean() > 0.6)
    is_year = is_even and YEARS[0] <= distinct[0] and distinct[-1] <= YEARS[1]
    is_time = kind == "time" or not is_number(column.type) or is_year or bool(TIME_NAME.search(name_words(name)))
    if not is_time and len(distinct) < 3:
        return None
    return Period(
        name, np.where(is_known, np.searchsorted(distinct, times), -1), len(distinct), is_time, is_even, distinct
    )


def _divided_periods(periods: list[Period]) -> Iterator[Period]:
    """A year and a month, or a date and an hour: pairs of times in which most combinations occur."""
    scheduled = [period for period in periods if period.is_time and period.is_even][:MAX_PERIOD_PARTS]
    for whole, part in permutations(scheduled, 2):
        first, last = part.distinct[[0, -1]]
        counts_from_start = 0 <= first <= max(1, part.distinct[1] - first)
        if not counts_from_start or last > SECONDS_PER_DAY or not 3 <= part.size <= MOST_SUBPERIODS:
            continue
        is_known = (whole.codes >= 0) & (part.codes >= 0)
        slots, codes = np.unique((whole.codes * part.size + part.codes)[is_known], return_inverse=True)
        if len(slots) >= LEAST_DIVIDED_DENSITY * whole.size * part.size:
            unit = np.median(np.diff(whole.distinct)) / (last - first + np.median(np.diff(part.distinct)))
            placed = np.full(len(is_known), -1)
            placed[is_known] = codes
            yield Period(whole.name, placed, len(slots), True, True, slots, part.name, float(unit))


def _entities(table: Table, names: list[str], kinds: Mapping[str, str]) -> Iterator[Entity]:
    for name in names:
        column = table[name]
        is_name = is_string(column.type) or pa.types.is_boolean(column.type) or kinds[name] == "key"
        is_whole = is_number(column.type) and kinds[name] != "time" and not (as_numbers(column.drop_null()) % 1).any()
        if (is_name or is_whole) and 2 <= (size := pc.count_distinct(column).as_py()) <= len(table) / 1.5:
            yield Entity(name, rank_codes(column), size)
