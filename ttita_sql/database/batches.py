"""Rows on their way from SQL to the imputer, and their fills on the way back."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..steps import Steps
from ..table.values import as_text, plain, to_mask
from .plan import Plan, Target
from .rows import to_table

if TYPE_CHECKING:
    from ..imputer.filling import Filled, Part

MOST_BATCH_CELLS = 2**20
CELL = pa.struct(
    {"value": pa.string(), "confidence": pa.float64(), "low": pa.string(), "high": pa.string(), "method": pa.string()}
)


def fill_rows(plan: Plan, parts: list["Part"], rows: pa.Table, draw: int | None = None) -> Steps[dict[str, "Filled"]]:
    """For the table form and views. `rows` has the columns cells, wanted, evidence and repeat_number, and whole series."""
    from ..imputer.filling import Request, fill
    from ..rules import Evidence

    masks = {}
    if plan.has_conditions:
        wanted = to_mask(pc.list_flatten(plain(rows["wanted"]))).reshape(len(rows), -1)  # [rows, targets]
        masks = {target.name: wanted[:, i] for i, target in enumerate(plan.targets)}
    repeats = rows["repeat_number"].to_numpy() if draw else None
    evidence = {}
    for lookup, found in zip(plan.lookups, to_table(rows["evidence"]).columns if plan.lookups else [], strict=True):
        value, count, total = to_table(found).columns
        evidence[tuple(lookup)] = Evidence(plain(value), count.fill_null(0).to_numpy(), total.fill_null(0).to_numpy())
    request = Request(plan.options, masks, draw, repeats, evidence, may_download=plan.may_download)
    return fill(parts, to_table(rows["cells"]), request)


def fill_lone_rows(plan: Plan, parts: list["Part"], cells: pa.Table) -> Steps[pa.Array]:
    """For the scalar form, whose rows come without the rest of their table: its one target's fills, as text."""
    from ..imputer.filling import Request, fill

    (target,) = plan.targets
    filled = yield from fill(parts, cells, Request(plan.options, whole_series=False, may_download=plan.may_download))
    return value_text(target, filled[target.name].value)


def value_text(target: Target, values: pa.Array) -> pa.Array:
    """Values travel as text, which SQL casts to any column's type."""
    text = as_text(values).cast(pa.string())
    return pc.binary_join_element_wise(text, target.zone, "") if target.zone and pa.types.is_time(values.type) else text


def as_cells(plan: Plan, filled: dict[str, "Filled"], rows: np.ndarray) -> pa.Array:
    """For each of these rows, a list with a struct per target."""
    structs = []
    for target in plan.targets:
        fields = {field.name: pa.nulls(len(rows), field.type) for field in CELL}
        for part in ["value", *(target.details if plan.options.details else [])]:
            values = getattr(filled[target.name], part).take(rows)
            fields[part] = value_text(target, values) if part in ("value", "low", "high") else values
        structs.append(pa.StructArray.from_arrays(list(fields.values()), CELL.names).cast(CELL))
    count = len(structs)
    by_row = pa.concat_arrays(structs).take(np.arange(len(rows) * count).reshape(count, len(rows)).T.ravel())
    return pa.ListArray.from_arrays(np.arange(len(rows) + 1, dtype=np.int32) * count, by_row)
