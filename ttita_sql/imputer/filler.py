"""The road of a cell: exact rules first, then its target's blend of predictors, then its bounds and grid."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..options import FillOptions
from ..predictors.base import Query
from ..rules import Evidence
from ..steps import Steps
from ..store.schema import Model
from ..table.hashing import rank_among_equals
from ..table.slips import find_slips
from ..table.table import Table
from ..table.values import to_mask
from .blending import estimate_blends
from .describing import measured
from .fills import Filled, as_methods, gather, overlay
from .settling import Cells, Draw

Evidences = Mapping[tuple[str, ...], Evidence]  # by lookup, what the source's own rows say
MOST_DERIVED_STEPS = 8  # wider bounds are those of other rules, which say nothing of a derived value's error


class Filler:
    """One model at work on one batch of rows."""

    def __init__(
        self,
        model: Model,
        table: Table,
        asked: Mapping[str, np.ndarray],
        options: FillOptions,
        draw: Draw | None = None,
        evidence: Evidences | None = None,
        stepping_stones: Mapping[str, np.ndarray] | None = None,
        may_download: bool = True,
    ) -> None:
        """`stepping_stones` are gaps that rules read. They are filled on the way whether or not they are `asked` for,
        so that a fill does not depend on which others were.
        """
        self.model, self.options, self.draw, self.evidence = model, options, draw, evidence
        self.asked, self.may_download = asked, may_download
        self.open = {
            target: mask.copy() for target, mask in {**asked, **(stepping_stones or {})}.items()
        }  # still to fill
        readable = measured(table, model.columns)
        slips = find_slips(model.usual, readable, model.columns)
        self.readable = readable.hiding(slips)
        table = table.hiding({name: mask for name, mask in slips.items() if model.rules.allows_slips(name)})
        self.completed = table  # with every fill so far
        self.certain = table  # with the exact fills, and in a draw with all, as each is to depend on those before
        self.ties = model.rules.tied()
        self.tied = [target for group in self.ties for target in group]
        self.has_estimates = False  # whether `completed` holds any
        self.found: dict[str, list[tuple[np.ndarray, Filled]]] = {target: [] for target in asked}

    def run(self) -> Steps[dict[str, Filled]]:
        self.derive()
        yield from self.estimate_rest()
        return {t: gather(parts, len(self.completed), self.completed[t].type) for t, parts in self.found.items()}

    def estimate_rest(self) -> Steps[None]:
        for target in self.open:
            self.open[target] &= self._needs_estimate(target)
        # Targets that rules tie together come in the rules' order, so that later ones follow from earlier ones.
        ordered = [t for t in dict.fromkeys([*self.tied, *self.open]) if t in self.open and self.model.targets[t].blend]
        texts = [target for target in ordered if self.model.columns[target].kind == "text"]
        others = [target for target in ordered if target not in texts]
        if self.draw is None:
            yield from self._estimate(others, np.ones(len(self.completed), bool))
        else:
            for turn in self._turns(others):
                for target in others:
                    yield from self._estimate([target], turn)
        for target in texts:
            yield from self._estimate([target], np.ones(len(self.completed), bool))

    def has_open_cell(self) -> np.ndarray:
        return np.logical_or.reduce(list(self.open.values()))

    def derive(self) -> None:
        """Fills what the known cells determine."""
        for target, derived in self.model.rules.derive(self.completed, self.open, self.evidence).items():
            rows = np.flatnonzero(to_mask(derived.values.is_valid()))
            if not len(rows):
                continue
            values = derived.values.take(rows)
            method, confidence = (
                as_methods(derived.method.indices.take(rows)),
                pa.array(derived.confidence[rows], pa.float64()),
            )
            low, high = self._derived_interval(target, rows, values)
            self._record(target, rows, Filled(values, confidence, low, high, method), is_exact=True)

    def _derived_interval(self, target: str, rows: np.ndarray, values: pa.Array) -> list[pa.Array]:
        """Both ends are the value itself, unless rounded inputs leave a formula a step or two of room."""
        grid = self.model.columns[target].grid
        if grid is None or not self.options.details:
            return [pa.nulls(len(rows), values.type)] * 2
        if not (grid.is_plain and grid.step):
            return [values, values]
        numbers, (low, high) = grid.measure(values), self.model.rules.bounds(self.completed, target, rows)
        is_narrow = high - low <= MOST_DERIVED_STEPS * grid.step
        lowest, highest = (grid.round(np.where(is_narrow, end, np.nan), low, high) for end in (low, high))
        is_wider = lowest < numbers - grid.step / 2, highest > numbers + grid.step / 2
        ends = zip((lowest, highest), is_wider, strict=True)
        return [pc.if_else(pa.array(wider), grid.values(end, values.type, rounded=True), values) for end, wider in ends]

    def _needs_estimate(self, target: str) -> np.ndarray:
        """The rows in which the target is asked for, or one that rules tie to it."""
        mates = next((group for group in self.ties if target in group), [target])
        nowhere = np.zeros(len(self.completed), bool)
        return np.logical_or.reduce([self.asked.get(mate, nowhere) for mate in mates])

    def _turns(self, targets: list[str]) -> list[np.ndarray]:
        """Masks of the rows to draw together. An entity's gaps are drawn one after another, each given those before."""
        has_gap, timeline = np.any([self.open[target] for target in targets], 0), self.completed.timeline
        if timeline is None or not has_gap.any():
            return [has_gap]
        turns = np.full(len(has_gap), -1)
        turns[has_gap] = rank_among_equals(timeline.entities[has_gap]) % (self.model.draw_rounds or len(has_gap))
        return [turns == turn for turn in range(turns.max() + 1)]

    def _estimate(self, targets: list[str], among: np.ndarray) -> Steps[None]:
        rows = {target: own for target in targets if len(own := np.flatnonzero(self.open[target] & among))}
        options, blends = self.options, {t: blend for t in rows if (blend := self.model.targets[t].blend)}
        keys = None if self.draw is None else self.draw.keys
        query = Query(
            self.readable,
            self.model.columns,
            rows,
            options.effort,
            options.seed,
            options.device,
            keys,
            self.may_download,
        )
        estimates = yield from estimate_blends(self.model.predictors, blends, query)
        for target, own in rows.items():
            self._record(target, own, self._settle(target, own, estimates[target]), is_exact=False)

    def _settle(self, target: str, rows: np.ndarray, estimate: Any) -> Filled:
        if (vicinity := self.model.targets[target].vicinity) is not None:
            nearest = vicinity.nearest(self.readable, self.model.columns, rows)
            estimate = vicinity.corrected(estimate, self.model.columns[target], nearest)
        implied = self._implied(target, rows)
        filled = Cells(
            self.model, target, rows, self.completed, self.certain, self.readable, implied, self.options, self.draw
        ).settle(estimate)
        if (entities := self._entities_if_constant(target)) is None:
            return filled
        return filled.take(np.searchsorted(entities[rows], entities[rows]))  # each entity's first fill

    def _implied(self, target: str, rows: np.ndarray) -> pa.Array:
        """The values that earlier estimates leave no choice about, and else NULL."""
        column = self.completed[target]
        implied = pa.nulls(len(rows), column.type)
        if self.has_estimates and target in self.tied:
            derived = self.model.rules.derive(self.completed, {target: self.open[target]}).get(target)
            if derived is not None:
                implied = derived.values.take(rows)
                if self.model.columns[target].is_numeric and not self.options.rounded and self.draw is None:
                    # The number that goes with the likeliest key is not the expected one.
                    implied = pc.if_else(pc.equal(derived.method.take(rows), "lookup"), None, implied)
        if (entities := self._entities_if_constant(target)) is not None:
            known = np.flatnonzero(self.completed.is_known(target))
            donors = pc.index_in(pa.array(entities[rows]), pa.array(entities[known]))
            implied = pc.coalesce(column.take(known).take(donors), implied)
        return implied

    def _entities_if_constant(self, target: str) -> np.ndarray | None:
        """Each row's entity, if the target never varies within one."""
        series, timeline = self.model.series, self.completed.timeline
        return timeline.entities if series and timeline and target in series.constants else None

    def _record(self, target: str, rows: np.ndarray, filled: Filled, is_exact: bool) -> None:
        self.open[target][rows] = False
        kept = np.flatnonzero(
            (filled.confidence.to_numpy() >= self.options.min_confidence) & to_mask(filled.value.is_valid())
        )
        if len(kept) < len(rows):
            rows, filled = rows[kept], filled.take(kept)
        if target in self.asked:
            shown = np.flatnonzero(self.asked[target][rows])
            self.found[target].append((rows, filled) if len(shown) == len(rows) else (rows[shown], filled.take(shown)))
        is_certain = is_exact or self.draw is not None
        if len(rows) and (is_certain or target in self.model.rules.columns):
            column = {target: overlay(self.completed[target], rows, filled.value)}
            self.completed, self.has_estimates = self.completed.replacing(column), self.has_estimates or not is_exact
            if is_certain:
                self.certain = self.certain.replacing(column)
            if is_certain and (self.draw is not None or target not in self.model.telling_gaps):
                self.readable = self.readable.replacing(measured(Table(column), self.model.columns).columns)
