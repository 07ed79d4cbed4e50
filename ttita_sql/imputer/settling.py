"""From an estimate to a fill: its bounds, its best guess or draw, its grid, and then how sure it is."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import TtitaError
from ..options import FillOptions
from ..predictors.estimates import LabelEstimate, NumberEstimate, TextEstimate
from ..store.schema import Model
from ..table.hashing import hash_text, mix, uniform
from ..table.table import Table
from ..table.values import to_mask
from . import calibration, drift
from .fills import METHODS, Filled, as_methods

# A formula's value is far from an estimate beyond this share of it, and this many widths of its interval.
MISLEADING_SHARE, MISLEADING_WIDTHS = 0.2, 2


class Draw(NamedTuple):
    number: int
    keys: np.ndarray  # a random one for each row


@dataclass
class Cells:
    """Some cells of one target, with all that is needed to settle their fills."""

    model: Model
    target: str
    rows: np.ndarray
    completed: Table  # with every fill so far, whose rules this fill must keep
    certain: Table  # without the best guesses among those, which must not make this fill look surer than it is
    readable: Table  # the same, as predictors read it
    implied: pa.Array  # what the row's earlier fills determine, and else NULL
    options: FillOptions
    draw: Draw | None

    def settle(self, estimate: Any) -> Filled:
        try:
            if isinstance(estimate, NumberEstimate):
                return self._settle_numbers(estimate)
            return (
                self._settle_labels(estimate) if isinstance(estimate, LabelEstimate) else self._settle_texts(estimate)
            )
        except pa.ArrowException as error:
            raise TtitaError(
                f"The fills of column {self.target!r} do not fit its type here. Cast it: {error}"
            ) from None

    def _settle_numbers(self, estimate: NumberEstimate) -> Filled:
        column, fitted = self.model.columns[self.target], self.model.targets[self.target].calibration
        assert column.grid is not None and column.scale is not None and fitted is not None
        grid, (low, high) = column.grid, self._bounds(self.completed)
        is_new = self._has_unseen_key() if self._needs_spread() else np.zeros(len(self.rows), bool)
        if is_new.any():
            learned, usual = estimate, self._constant()
            estimate = NumberEstimate(
                learned.means, lambda key: usual.distribute(key).where(is_new, learned.distribute(key))
            )
        is_misled, implied = self._is_misled(estimate, low, high), self.implied
        if is_misled.any():
            low, high = np.where(is_misled, -np.inf, low), np.where(is_misled, np.inf, high)
            implied = pc.if_else(pa.array(is_misled), None, implied)
        numbers = self._pick(self._bounded(estimate, low, high))
        numbers = grid.round(numbers, low, high) if self.options.rounded else numbers
        if self.options.rounded and grid.is_plain:  # a quantity must divide its total, if the price is to follow

            def on_grid(candidates: np.ndarray, places: np.ndarray) -> np.ndarray:
                return grid.round(candidates, low[places], high[places])

            numbers = self.model.rules.nearest_solvable(self.completed, self.target, self.rows, numbers, on_grid)
        values = pc.coalesce(implied, grid.values(numbers, implied.type, self.options.rounded, low, high))
        if not self.options.needs_confidence:
            return self._filled(values)
        numbers = np.where(to_mask(implied.is_valid()), grid.measure(implied), numbers)
        low, high = self._bounds(self.certain)
        estimate = self._bounded(estimate, low, high)
        confidence = calibration.confidence(fitted, estimate, numbers)
        shifts, ends = self._possible_shifts(), calibration.interval(fitted, column, estimate, numbers)
        if is_new.any():  # the calibration was fitted to cells whose keys the predictors knew
            unfitted = calibration.unfitted(fitted.tolerance)
            confidence = np.where(is_new, calibration.confidence(unfitted, estimate, numbers), confidence)
            ends = np.where(is_new, calibration.interval(unfitted, column, estimate, numbers), ends)
        if shifts.any():
            widened = ends + np.array([[-1], [1]]) * shifts * column.scale.deviation * column.scale.unit
            ends = np.where(is_misled, ends, widened.clip(low, high))
        typed = [
            pc.if_else(pa.array(end == numbers), values, grid.values(end, values.type, self.options.rounded))
            for end in ends
        ]
        return self._filled(values, confidence * drift.doubt(shifts), *typed)

    def _bounded(self, estimate: NumberEstimate, low: np.ndarray, high: np.ndarray) -> NumberEstimate:
        """Where known cells often lie on a bound, what is expected beyond it means the bound itself."""
        if self.model.targets[self.target].rests_on_bounds:
            return estimate.clipped(low, high)
        return estimate.within(low, high)

    def _is_misled(self, estimate: NumberEstimate, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The cells that a formula with exceptions would put far from a precise estimate. Another cell is then wrong.

        Their confidence still follows the formula, so it is low, and their interval holds both values.
        """
        rules, none = self.model.rules, np.zeros(len(self.rows), bool)
        if not (rules.calculates(self.target) and rules.allows_slips(self.target)):
            return none
        distances = np.maximum(low - estimate.means, estimate.means - high)
        may_be_void = (low <= 0) & (high >= 0)  # a rare zero, as in a cancelled line, does carry over
        is_far = (distances > MISLEADING_SHARE * np.abs(estimate.means)) & ~may_be_void
        if not is_far.any():
            return none
        lowest, highest = estimate.interval(np.full(len(self.rows), calibration.COVERAGE))
        is_beyond_doubt = distances > MISLEADING_WIDTHS * (highest - lowest)
        is_precise = highest - lowest < MISLEADING_SHARE * np.abs(estimate.means)
        return np.asarray(is_far & is_beyond_doubt & is_precise & (self._possible_shifts() == 0))

    def _settle_labels(self, estimate: LabelEstimate) -> Filled:
        labels, fitted = self.model.columns[self.target].labels, self.model.targets[self.target].calibration
        assert labels is not None and fitted is not None
        indexes = self._pick(self._allowed(estimate, self.completed))
        values = pc.coalesce(self.implied, labels.decode(indexes, self.implied.type))
        if not self.options.needs_confidence:
            return self._filled(values)
        implied = labels.encode(self.implied)
        indexes = np.where(implied >= 0, implied, indexes)
        estimate = self._allowed(estimate, self.certain)
        confidence = calibration.confidence(fitted, estimate, indexes) * drift.doubt(self._possible_shifts())
        if (is_new := self._has_unseen_key()).any():  # the other cells may still tell, so the two count alike
            confidence = np.where(is_new, (confidence + self._constant().confidence(indexes)) / 2, confidence)
        return self._filled(values, confidence)

    def _settle_texts(self, estimate: TextEstimate) -> Filled:
        return self._filled(pc.coalesce(self.implied, estimate.point().cast(self.implied.type)), estimate.confidence())

    def _pick(self, estimate: NumberEstimate | LabelEstimate) -> np.ndarray:
        if self.draw is None:
            return estimate.point()
        salt = hash_text(self.target)
        key = mix(mix(np.array([salt], np.uint64), self.options.seed), self.draw.number)
        return estimate.draw(uniform(mix(self.draw.keys[self.rows], salt)), key)

    def _bounds(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """On the grid's scale. Where rules and series disagree, the upper bound holds."""
        grid, series = self.model.columns[self.target].grid, self.model.series
        low, high = self.model.rules.bounds(table, self.target, self.rows)
        if grid is not None and not grid.is_plain:
            low, high = (grid.measure(pa.array(end, mask=np.isinf(end))) for end in (low, high))
            low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
        if series is not None:
            earlier, later = series.bounds(self.readable, self.target, self.rows)
            low, high = np.maximum(low, earlier), np.minimum(high, later)
        return np.minimum(low, high), high

    def _allowed(self, estimate: LabelEstimate, table: Table) -> LabelEstimate:
        labels, rules = self.model.columns[self.target].labels, self.model.rules
        if labels is None or self.target not in rules.columns:
            return estimate
        allowed = rules.allowed(table, self.target, self.rows, labels.decode(np.arange(len(labels)), self.implied.type))
        return estimate if allowed is None else estimate.within(allowed)

    def _needs_spread(self) -> bool:
        return self.options.needs_confidence or self.draw is not None

    def _has_unseen_key(self) -> np.ndarray:
        """Predictors have learned the target by heart from its key, so their certainty does not carry over to a new one."""
        return self.model.rules.has_unseen_key(self.certain, self.target, self.rows)

    def _constant(self) -> Any:
        return self.model.predictors["constant"].folds[0][self.target].estimate(len(self.rows))

    def _possible_shifts(self) -> np.ndarray:
        return drift.possible_shift(self.model.targets[self.target].drift, self.readable, self.model.columns, self.rows)

    def _filled(self, values: pa.Array, confidence: np.ndarray | None = None, *ends: pa.Array) -> Filled:
        blend = self.model.targets[self.target].blend
        is_constant = blend is not None and (
            "constant" in blend.weights if self.draw is None else blend.spread == "constant"
        )
        method = as_methods(np.full(len(values), METHODS.index("constant" if is_constant else "model"), np.int8))
        low, high = ends or (pa.nulls(len(values), values.type),) * 2
        return Filled(values, pa.array(np.ones(len(values)) if confidence is None else confidence), low, high, method)
