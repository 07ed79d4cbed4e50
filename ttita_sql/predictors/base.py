"""The interface of every way of predicting cells."""

import math
import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ..options import TrainOptions
from ..steps import Steps, in_parallel, in_turn
from ..stored import Stored
from ..table.column import Column
from ..table.hashing import hash_text, mix, uniform
from ..table.series import Series
from ..table.table import Table
from .estimates import Estimate
from .related import Related, find_related

MIN_PARALLEL_CELLS = 4_000  # with fewer, starting threads takes longer than they save
_finding_related = threading.Lock()  # targets are learned side by side


def shuffled(mask: np.ndarray) -> np.ndarray:
    """The rows of the mask in a fixed random order, so that the first few are a sample."""
    rows = np.flatnonzero(mask)
    return rows[np.argsort(uniform(mix(rows.astype(np.uint64))))]


class Split(NamedTuple):
    """Which rows are held out of training, as masks."""

    # Each fold is a set of validation rows, which may choose a stopping step, a blend or a calibration. A small
    # table has several, and a predictor then learns once without each.
    folds: list[np.ndarray]
    test: np.ndarray  # they give the reported score, and choose nothing

    def training(self, fold: int) -> np.ndarray:
        return ~(self.folds[fold] | self.test)


@dataclass(frozen=True)
class Task:
    """What a predictor is to learn."""

    table: Table
    columns: Mapping[str, Column]  # those that it may read, in the source's order
    targets: list[str]
    split: Split
    options: TrainOptions
    series: Series | None = None
    # By target and then by another column, how often the target's real gaps lack that column too, beyond chance.
    shared_gaps: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    # By target and then by another column, the share of the target's variance that the column explains alone.
    relevance: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    deadline: float = math.inf  # on the clock of `time.monotonic`
    may_download: bool = True  # false where the database forbids access to files and the network
    budget: float = 1  # the share of its usual computing that a costly predictor should plan for
    unexplained: float = 1  # the mean share of the targets' variance that the predictors before this one left

    @cached_property
    def _related_by_fold(self) -> dict[int, list[Related]]:
        return {}

    def related(self, fold: int) -> list[Related]:
        """The groups of related numbers, fitted once for all the targets of a fold."""
        with _finding_related:
            if fold not in self._related_by_fold:
                rows = shuffled(self.split.training(fold))
                self._related_by_fold[fold] = find_related(self.table, self.columns, self.relevance, rows)
            return self._related_by_fold[fold]

    def shared_gap_masks(self, target: str, strength: np.ndarray | float = 1) -> dict[str, np.ndarray]:
        """The other cells that each row would lack if it really lacked the target. `strength` scales the chances."""
        luck = uniform(mix(np.arange(len(self.table), dtype=np.uint64), hash_text(target)))
        return {name: luck < strength * chance for name, chance in self.shared_gaps.get(target, {}).items()}


@dataclass(frozen=True)
class Query:
    """The cells to predict. They are NULL in the table, which has a timeline if its rows are whole series."""

    table: Table
    columns: Mapping[str, Column]
    rows: Mapping[str, np.ndarray]  # by target, in rising order
    effort: str = "normal"
    seed: int = 0
    device: str = "auto"
    draw_keys: np.ndarray | None = None  # in a draw, a random key for each row of the table
    may_download: bool = True
    fold: int | None = None  # before `finish`: the rows are this fold's, so only what was learned without it may answer

    def by_target(self, learned: Collection[str], estimate: Callable[[str], Estimate]) -> Steps[dict[str, Estimate]]:
        """The estimate of each wanted target that has been learned, side by side where that pays."""
        targets = [target for target in self.rows if target in learned]
        is_large = len(targets) > 1 and sum(len(self.rows[target]) for target in targets) >= MIN_PARALLEL_CELLS
        run = in_parallel if is_large else in_turn
        estimates = yield from run("Imputing", [partial(estimate, target) for target in targets])
        return dict(zip(targets, estimates, strict=True))


class Predictor(Stored):
    """A fitted way of predicting. A subclass's fields are its stored state, and `PREDICTORS` lists it."""

    is_simple: ClassVar[bool] = False  # no target may end worse than the best simple method
    # Whether its fills follow rows beyond the range of the training table. It then abstains where it has no anchor.
    extrapolates: ClassVar[bool] = False
    is_for_few_rows: ClassVar[bool] = False  # in a larger table it must lead more clearly to be chosen

    @classmethod
    def suits(cls, task: Task, target: str) -> bool:
        """Whether this predictor is worth trying on the target. It must be quick to tell."""
        raise NotImplementedError

    @classmethod
    def is_demanded(cls, task: Task, target: str) -> bool:
        """Whether the user chose it for the target, so that it fills whatever the validation cells show."""
        return False

    @classmethod
    def why_not(cls, task: Task, target: str) -> str | None:
        """A sentence for `ttita_models()`, where something that the user can change kept it from the target."""
        return None

    @classmethod
    def fit(cls, task: Task) -> Steps[Self]:
        """Learns the task's targets, or those that it can, without the held-out rows."""
        raise NotImplementedError

    def finish(self, task: Task) -> Steps[Self]:
        """A predictor of the task's targets that has learned from the held-out rows too. This one stays as it is.

        It is called after scoring, with only the targets for which this predictor was chosen.
        """
        yield from ()
        return self

    @property
    def declined(self) -> Mapping[str, str]:
        """By target that `fit` gave up on, a sentence like those of `why_not`."""
        return {}

    @property
    def quoted_keys(self) -> list[str]:
        """Keys that it reads although they hardly repeat. A model needs no other such key of a new table."""
        return []

    def predict(self, query: Query) -> Steps[dict[str, Estimate]]:
        """An estimate of each target's rows. Leaving a target out abstains from all of them.

        A cell's estimate may depend on its row and its entity's rows, but not on the rest of the batch.
        """
        raise NotImplementedError
