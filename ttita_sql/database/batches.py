"""Rows on their way from SQL to the imputer, and their fills on the way back."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..steps import Steps
from ..table.values import as_text, picked, plain, to_mask
from .plan import Plan, Target
from .rows import to_table

if TYPE_CHECKING:
    from ..imputer.filling import Filled, Part

MOST_BATCH_CELLS = 2**20
# What SQL can be told of a fill. Those that are in the target's own type travel as text.
PARTS = {
    "value": pa.string(),
    "confidence": pa.float64(),
    "low": pa.string(),
    "high": pa.string(),
    "method": pa.string(),
}
TYPED_PARTS = ("value", "low", "high")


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


def fill_type(plan: Plan) -> pa.StructType:
    return pa.struct(PARTS if plan.options.details else {"value": PARTS["value"]})


def as_structs(plan: Plan, target: Target, filled: "Filled", rows: np.ndarray) -> pa.StructArray:
    """One target's fills in these rows, of the type `fill_type`."""
    fields = list(fill_type(plan))
    parts = []
    for field in fields:
        values = picked(getattr(filled, field.name), rows)
        parts.append(value_text(target, values) if field.name in TYPED_PARTS else values.cast(field.type))
    return pa.StructArray.from_arrays(parts, fields=fields)
