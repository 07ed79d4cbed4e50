"""A table encoded once as arrays, from which batches are cut."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa
import torch

from ...errors import TtitaError
from ...table.series import Timeline
from ...table.values import as_numbers, to_mask
from .cell_words import CellWords
from .devices import to_device
from .layout import Layout
from .network.encoder import feature_starts
from .network.shapes import BOUNDARY, CASES, Answer, Asked, Batch, Waves, Words, round_up
from .panel import Neighbours

MAX_TRAITS = 3
MAX_TRAIT_DEVIATIONS = 3


def marked_first(marks: np.ndarray, step: int) -> np.ndarray:
    """The flat places that are marked, and then enough others to round their number up."""
    return np.argsort(~marks.ravel(), kind="stable")[: round_up(marks.sum(), step)]


class Cells:
    def __init__(
        self, layout: Layout, values: Mapping[str, pa.Array], device: torch.device, timeline: Timeline | None
    ) -> None:
        """`values` has NULL wherever there is nothing to read. A panel's rows come in the order of its timeline."""
        self.layout, self.values, self.device, self.timeline = layout, values, device, timeline
        rows, columns = len(values[layout.columns[0].name]), len(layout.columns)
        self.feature_starts = feature_starts(layout.shapes)
        self.shared_gaps = np.zeros((columns, columns))  # set for training, from the task's
        self.known = np.zeros((rows, columns), bool)
        self.codes = np.zeros((rows, columns), np.int32)  # a number's bin, or a label's index
        self.features = np.zeros((rows, sum(shape.features for shape in layout.shapes)), np.float32)
        for index in range(columns):
            self._encode(index)
        # By group of related numbers: its columns, and their levels [rows, columns].
        self.related = [
            (
                [layout.index(name) for name in group.names],
                np.column_stack([axis.levels(as_numbers(values[axis.column])) for axis in group.axes]),
            )
            for group in layout.related
        ]
        self.words = CellWords(layout, values, self.known)
        if layout.panel is not None and timeline is not None and layout.panel.periods:
            self.period_means = layout.panel.period_means(timeline.times, self._loadings())

    def __len__(self) -> int:
        return len(self.known)

    def _encode(self, index: int) -> None:
        column, start = self.layout.columns[index], self.feature_starts[index]
        try:
            codes, features = column.codec.encode(self.values[column.name])
        except pa.ArrowException as error:
            raise TtitaError(
                f"Column {column.name!r} cannot be read as a {column.kind}, as in training: {error}"
            ) from None
        self.known[:, index], self.codes[:, index] = to_mask(self.values[column.name].is_valid()), codes
        self.features[:, start : start + features.shape[1]] = features

    def standardized(self, numbers: list[int]) -> np.ndarray:
        """The values of some number columns, [rows, numbers]. They are 0 where they are missing."""
        return self.features[:, [self.feature_starts[index] for index in numbers]]

    def others(self, index: int, rows: np.ndarray) -> dict[str, pa.Array]:
        """These rows' cells of every other column."""
        names = [column.name for i, column in enumerate(self.layout.columns) if i != index]
        return {name: self.values[name].take(rows) for name in names}

    def learn_periods(self, held_out: np.ndarray) -> None:
        """Completes the layout's panel from the rows that are not held out."""
        panel, timeline = self.layout.panel, self.timeline
        assert panel is not None and timeline is not None
        inputs = [i for i, column in enumerate(self.layout.columns) if column.kind == "number" and not column.target]
        varies = np.diff(self.standardized(inputs), axis=0)[np.diff(timeline.entities) == 0].any(0)
        panel.traits = [index for index, changes in zip(inputs, varies, strict=True) if not changes][:MAX_TRAITS]
        targets = self.layout.targets("number")
        learned = self.known[:, targets] & ~held_out[:, None]
        self.period_means = panel.learn_periods(timeline, self.standardized(targets), learned, self._loadings())

    def _loadings(self) -> np.ndarray:
        """[1 + traits, rows]: ones, then the standardized traits."""
        assert self.layout.panel is not None
        traits = self.standardized(self.layout.panel.traits).clip(-MAX_TRAIT_DEVIATIONS, MAX_TRAIT_DEVIATIONS)
        return np.vstack([np.ones(len(self)), traits.T])

    @cached_property
    def neighbours(self) -> Neighbours:
        assert self.timeline is not None
        has_target = np.asarray(self.known[:, self.layout.targets("number", "category")].any(1))
        numbers = self.layout.targets("number")
        return Neighbours(self.timeline, has_target, self.standardized(numbers), self.known[:, numbers])

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return to_device(array, self.device)

    def batch(
        self, rows: np.ndarray, visible: np.ndarray, asked: np.ndarray | None = None, wave_gap: np.ndarray | None = None
    ) -> Batch:
        """With `asked` [B, C], the encoder finishes only those cells. A text's decoder reads all of them.

        `wave_gap` [B, 2] hides the waves between two offsets in time, counted in steps from each row.
        """
        return Batch(
            visible=self.tensor(visible),
            codes=self.tensor(self.codes[rows].astype(np.int64)),
            features=self.tensor(self.features[rows]),
            words=Words(*self.tensor(self.words.read(rows, visible))) if self.words.columns else None,
            waves=None if self.timeline is None else self._waves(rows, wave_gap),
            needed=None if asked is None or self.layout.is_dense else self.tensor(marked_first(asked, 64)),
            related=self._related(rows, visible) if self.related else None,
        )

    def _related(self, rows: np.ndarray, visible: np.ndarray) -> torch.Tensor:
        parts = []
        for group, (columns, levels) in zip(self.layout.related, self.related, strict=True):
            explained = group.explain(np.where(visible[:, columns], levels[rows], np.nan))
            parts += [explained.expected, explained.surprises]
        return self.tensor(np.hstack(parts, dtype=np.float32))

    def _waves(self, rows: np.ndarray, wave_gap: np.ndarray | None) -> Waves:
        panel = self.layout.panel
        assert panel is not None and self.timeline is not None
        others, present, far_means = self.neighbours.around(rows, panel.waves)
        everyone = np.column_stack([rows, others])
        steps = (self.timeline.times[everyone] - panel.periods[0]) / panel.step
        if wave_gap is not None:
            offsets = steps[:, 1:] - steps[:, :1]
            present &= (offsets < wave_gap[:, :1]) | (offsets > wave_gap[:, 1:])
        visible = self.known[others] & present[..., None]
        codes, features = self.codes[others].astype(np.int64), self.features[others]
        parts = (present, visible, codes, features, steps.astype(np.float32), self.period_means[everyone], far_means)
        return Waves(*map(self.tensor, parts))

    def asked(self, asked: np.ndarray, step: int = 16) -> Asked:
        rows = np.argsort(~asked.T, axis=1, kind="stable")[:, : round_up(asked.sum(0).max(), step)]
        return Asked(self.tensor(rows), self.tensor(np.take_along_axis(asked.T, rows, 1)))

    def answer(self, index: int, rows: np.ndarray, asked: np.ndarray) -> Answer:
        """The true texts of a column, for the `asked` [B] of a batch's rows."""
        kept = np.sort(marked_first(asked, 8))  # some other rows stay as padding, so that few shapes occur
        tokens = self.words.written(index, rows[kept]).astype(np.int64) * asked[kept, None]
        tokens = np.pad(tokens, ((0, 0), (0, -tokens.shape[1] % 8)))
        pieces, cases = np.divmod(np.pad(tokens, ((0, 0), (1, 0)), constant_values=BOUNDARY * CASES), CASES)
        return Answer(index, *map(self.tensor, (kept, pieces, cases, marked_first(tokens > 0, 64))))
