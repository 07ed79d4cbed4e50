"""Series and panels: rows in order of entity and period."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import TtitaError
from .values import as_numbers, as_text, is_number, is_time, to_mask


class Timeline(NamedTuple):
    """Rows sorted by entity, then period."""

    order: np.ndarray  # each sorted row's place in the source
    entities: np.ndarray  # 0, 0, 0, 1, 1, ...
    times: np.ndarray

    def keep(self, mask: np.ndarray) -> "Timeline":
        return Timeline(*(part[mask] for part in self))


def spans(ordered: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each wanted value's run starts and ends."""
    return np.searchsorted(ordered, wanted), np.searchsorted(ordered, wanted, "right")


def sort_panel(names: tuple[str, str], entity: pa.Array, period: pa.Array) -> Timeline:
    if not (is_number(period.type) or is_time(period.type) or period.null_count == len(period)):
        raise TtitaError(f"The period column {names[1]!r} must hold numbers, dates or timestamps. Cast it first.")

    def example(row: int) -> str:
        values = (as_text(array.slice(row, 1))[0].as_py() or "NULL" for array in (entity, period))
        return ", ".join(f"{name} = {value}" for name, value in zip(names, values, strict=True))

    times = as_numbers(period)
    if (absent := to_mask(entity.is_null(nan_is_null=True)) | ~np.isfinite(times)).any():
        raise TtitaError(
            f"Every row of a panel needs an entity and a period, but one has {example(int(absent.argmax()))}."
        )
    entities = pc.rank(entity, tiebreaker="dense").to_numpy().astype(np.int64) - 1
    order = np.lexsort((times, entities))
    entities, times = entities[order], times[order]
    if (repeated := (np.diff(entities) == 0) & (np.diff(times) == 0)).any():
        raise TtitaError(
            f"A panel has one row per entity and period, but several have {example(int(order[repeated.argmax()]))}. "
            "Remove or aggregate the repeats."
        )
    return Timeline(order, entities, times)
