"""A model as it is stored. `format_2.json` spells these records out, and a test fails if the two part ways."""

from typing import Any

from msgspec import field
from msgspec.structs import replace

from ..predictors.vicinity import Vicinity
from ..rules import Rules
from ..stored import Stored
from ..table.column import Column
from ..table.series import Series
from ..table.slips import Usual


class Blend(Stored):
    """Which predictors fill a target, by their names in `PREDICTORS`."""

    weights: dict[str, float]  # of their best guesses
    # Who gives confidence, intervals and draws. None for labels whose probabilities are blended as their guesses are.
    spread: str | None
    fallback: str = "constant"  # answers where another abstains


class Tolerance(Stored):
    """A number's fill is right within `relative` of its size plus `absolute`, but no less than `least` or more than `most`."""

    relative: float
    absolute: float
    least: float
    most: float


class Calibration(Stored):
    """What validation rows showed about the confidence and intervals of a number, time or label."""

    confidence: list[float]  # the slope and intercept of the log-odds
    margin: float  # how close to 0 or 1 a predictor's own confidence is believed
    tolerance: Tolerance | None = None
    # The nominal levels that covered 90% of the cells whose fills were around each knot.
    interval_knots: list[float] = field(default_factory=list)
    interval_levels: list[float] = field(default_factory=list)


class Target(Stored):
    blend: Blend | None  # None for a key, which only rules fill
    calibration: Calibration | None = None
    inapplicable: dict[str, list[str]] = field(default_factory=dict)  # by column, the labels of rows that stay NULL
    # By input, the standard deviations that the target may move for each one that the input lies beyond its range.
    drift: dict[str, float] = field(default_factory=dict)
    # Whether known cells often lie right on a bound, as a bungalow's floor area equals its ground floor's.
    rests_on_bounds: bool = False
    vicinity: Vicinity | None = None  # corrects what the blend says


class Model(Stored):
    columns: dict[str, Column]  # all that it reads, in the source's order
    targets: dict[str, Target]
    predictors: dict[str, Any]  # each is of the class that `PREDICTORS` has under its name
    # The same before they learned from the held-out rows, on which `ttita_importance` can still test them.
    scored_predictors: dict[str, Any]
    held_out: int  # the cells of each target that a small table was to hold out
    folds: int = 1  # of validation rows
    rules: Rules = field(default_factory=Rules)
    # Columns whose gaps say something of a target. Predictors learned from those gaps, so they are not shown a rule's fill.
    telling_gaps: list[str] = field(default_factory=list)
    series: Series | None = None
    usual: dict[str, Usual] = field(default_factory=dict)  # by column in which slips can be told
    has_distributions: bool = True  # the published models give best guesses only
    joint: bool = True  # targets are inputs for each other
    # An entity's gaps are drawn one after another. Of a long series, gaps this far apart are drawn together.
    draw_rounds: int | None = None

    def as_scored(self) -> "Model":
        """As it was before its predictors and vicinities learned from the held-out rows. Its lookups have them still."""
        targets = {
            name: replace(target, vicinity=target.vicinity and target.vicinity.as_scored())
            for name, target in self.targets.items()
        }
        return replace(self, targets=targets, predictors=self.scored_predictors)
