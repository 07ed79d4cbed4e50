"""Anchors: a number is predicted as its offset from a nearby value, so that its error follows the row's own size.

anchoring = choose_anchor(table, columns, target, training_rows)
bases = anchoring.bases(Cells.of(table, target, rows)).levels
offsets = anchoring.offsets(values, bases)  # what a predictor learns
estimate = anchoring.restore(estimate_of_offsets, bases)
"""

from .anchoring import Anchoring
from .cells import Cells
from .choosing import choose_anchor

__all__ = ["Anchoring", "Cells", "choose_anchor"]
