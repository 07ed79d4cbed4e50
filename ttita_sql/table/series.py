"""Series and panels: rows in order of entity and period."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import field

from ..errors import TtitaError
from ..stored import Stored
from .hashing import hash_column, hash_rows, uniform
from .series_history import NOWHERE, History, Track, find_sorted
from .series_runs import hide_in_runs
from .values import as_numbers, as_text, is_number, is_string, is_time, to_mask

if TYPE_CHECKING:
    from .table import Table

ISO_FORMATS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M", "%Y-%m")


class Timeline(NamedTuple):
    """Rows sorted by entity, then period."""

    order: np.ndarray  # each sorted row's place in the source
    entities: np.ndarray  # 0, 0, 0, 1, 1, ...
    times: np.ndarray

    def keep(self, mask: np.ndarray) -> "Timeline":
        return Timeline(*(part[mask] for part in self))


class Total(Stored):
    """A column that never falls within an entity, such as a meter's reading."""

    support: int  # pairs of successive known values
    holds: float  # the share of them that do not fall


class Series(Stored):
    """The columns that order a table. `study_series` adds the rest."""

    entity: str | None  # None where the table is one series
    period: str
    declared: bool
    # A column that divides the period further, as a month does a year, and how much of a period each unit of it is.
    subperiod: str | None = None
    subperiod_unit: float = 0.0
    step: float = 1.0  # the usual time between an entity's rows
    support: int = 0  # rows of the training that had a place in the series
    holds: float = 1.0  # their share of all rows
    totals: dict[str, Total] = field(default_factory=dict)
    constants: list[str] = field(default_factory=list)  # columns that never vary within an entity
    turns: dict[str, float] = field(default_factory=dict)  # the full turn of each column of angles
    history: History | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.entity, self.period, self.subperiod) if name is not None]

    def sort(self, table: "Table") -> Timeline:
        """A declared series refuses a NULL or repeated period. In a found one, such a row is an entity by itself."""
        period = table[self.period]
        is_unreadable = not (is_number(period.type) or is_time(period.type)) and np.isnan(as_times(period)).all()
        if self.declared and is_unreadable and period.null_count < len(period):
            raise TtitaError(
                f"The period column {self.period!r} must hold numbers, dates or timestamps. Cast it first."
            )
        times = self.times(table)
        is_absent = np.isnan(times)
        if self.declared and is_absent.any():
            needs = "series needs a period" if self.entity is None else "panel needs an entity and a period"
            raise TtitaError(f"Every row of a {needs}, but one has {self._example(table, is_absent)}.")

        entities = np.zeros(len(table), np.int64)
        if self.entity is not None and not is_absent.all():
            entities = pc.rank(table[self.entity], tiebreaker="dense").to_numpy().astype(np.int64) - 1
        order = np.lexsort((times, entities))
        repeats = (np.diff(entities[order]) == 0) & (np.diff(times[order]) == 0)
        is_repeated = np.zeros(len(table), bool)
        is_repeated[order[1:][repeats]] = is_repeated[order[:-1][repeats]] = True
        if self.declared and is_repeated.any():
            rule = "A series has one row per" if self.entity is None else "A panel has one row per entity and"
            other_fix = ", or name the column that tells them apart as the entity" if self.entity is None else ""
            raise TtitaError(
                f"{rule} period, but several have {self._example(table, is_repeated)}. "
                f"Remove or aggregate the repeats{other_fix}."
            )

        if (is_alone := is_absent | is_repeated).any():
            # Their order follows their values, so that training does not depend on the order of the source.
            alone = np.flatnonzero(is_alone)
            readable = (column for column in table.take(alone).columns.values() if not pa.types.is_nested(column.type))
            alone = alone[np.argsort(hash_rows(readable, len(alone)))]
            entities[alone] = entities.max() + 1 + np.arange(len(alone))
            entities, times = np.unique(entities, return_inverse=True)[1], np.nan_to_num(times)
            order = np.lexsort((times, entities))
        return Timeline(order, entities[order], times[order])

    def times(self, table: "Table") -> np.ndarray:
        """Each row's period as a number, with NaN where the period or the entity is unknown."""
        times = as_times(table[self.period])
        if self.subperiod is not None:
            times = times + self.subperiod_unit * as_times(table[self.subperiod])
        is_placed = np.isfinite(times)
        if self.entity is not None:
            is_placed &= ~to_mask(table[self.entity].is_null(nan_is_null=True))
        return np.where(is_placed, times, np.nan)

    def hashes(self, table: "Table") -> np.ndarray:
        """A hash of each row's entity."""
        return np.zeros(len(table), np.uint64) if self.entity is None else hash_column(table[self.entity])

    def locate(self, table: "Table", rows: np.ndarray) -> tuple[History, np.ndarray, np.ndarray]:
        """The rows among which these have their neighbours, and their entities and times there.

        That is the table itself if it has a timeline, and otherwise what the model stored.
        """
        nothing = np.empty(0)
        if table.timeline is not None:
            _, entities, times = table.timeline
            return History(nothing, entities, times, dict(table.columns)), entities[rows], times[rows]
        history = self.history or History(nothing, nothing, nothing, {})
        times = self.times(table)[rows]
        entities = np.where(np.isnan(times), NOWHERE, find_sorted(history.hashes, self.hashes(table)[rows]))
        return history, entities, np.nan_to_num(times)

    def hold_out(self, table: "Table", target: str, keys: np.ndarray, share: float) -> np.ndarray:
        """Known cells to hide, in runs like the target's real gaps. `keys` holds a random uint64 for each row."""
        assert table.timeline is not None
        known, entities = table.is_known(target), table.timeline.entities
        if target in self.constants:  # any other row of the entity would give it away
            first_rows = np.searchsorted(entities, entities)
            return known & (uniform(keys[first_rows]) < share)
        return hide_in_runs(known, entities, keys, share)

    def bounds(self, table: "Table", target: str, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the most that these cells can hold: a total lies between its known neighbours."""
        low, high = np.full(len(rows), -np.inf), np.full(len(rows), np.inf)
        if target not in self.totals:
            return low, high
        history, entities, times = self.locate(table, rows)
        if target not in history.columns:
            return low, high
        track = Track(history.entities, history.times, as_numbers(history.columns[target]))
        earlier, later = track.around(entities, times, 1).values[:, :, 0].T
        was_reset = earlier > later
        return np.where(was_reset, low, np.fmax(low, earlier)), np.where(was_reset, high, np.fmin(high, later))

    def listing(self) -> list[tuple[str | None, str, str, int, float, bool]]:
        """Rows for ttita_rules: target, kind, rule, support, holds and declared."""
        partition = "" if self.entity is None else f"PARTITION BY {_quoted(self.entity)} "
        window = f"{partition}ORDER BY {', '.join(_quoted(name) for name in self.names if name != self.entity)}"
        rows: list[tuple[str | None, str, str, int, float, bool]]
        rows = [(None, "series", window, self.support, self.holds, self.declared)]
        for name, total in self.totals.items():
            rule = f"{_quoted(name)} >= lag({_quoted(name)}) OVER ({window})"
            rows.append((name, "bound", rule, total.support, total.holds, False))
        return rows

    def _example(self, table: "Table", mask: np.ndarray) -> str:
        row = int(mask.argmax())
        values = {name: as_text(table[name].slice(row, 1))[0].as_py() for name in self.names}
        return ", ".join(f"{name} = {value or 'NULL'}" for name, value in values.items())


def as_times(period: pa.Array) -> np.ndarray:
    """A period as numbers, with NaN where it is none. Data frames often hold their dates as ISO text."""
    if is_number(period.type) or is_time(period.type):
        return as_numbers(period)
    if not is_string(period.type):
        return np.full(len(period), np.nan)
    texts = period.dictionary_encode()
    stamps = pc.coalesce(*(pc.strptime(texts.dictionary, form, "s", error_is_null=True) for form in ISO_FORMATS))
    return as_numbers(stamps.take(texts.indices))


def _quoted(name: str) -> str:
    return name if name.isidentifier() else '"' + name.replace('"', '""') + '"'


def spans(ordered: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each wanted value's run starts and ends."""
    return np.searchsorted(ordered, wanted), np.searchsorted(ordered, wanted, "right")
