"""To predict known cells as if they were missing, each row is copied once for each pass, with other cells hidden."""

import numpy as np

from ..table.hashing import mix

CELLS_PER_ROW = 600  # over all its copies
MIN_PASSES = 10


def deal_passes(rows_by_target: list[np.ndarray], columns: int) -> tuple[list[np.ndarray], int]:
    """For each target the copies that hide its rows, as `row * passes + pass`, and the number of passes.

    A pass for each target would take a time cubic in the width of the table. So in a wide one several targets share
    a pass. They are dealt anew for each row, lest a column always lose the one that explains it.
    """
    passes = max(MIN_PASSES, CELLS_PER_ROW // columns)
    copies = []
    for slot, rows in enumerate(rows_by_target):
        dealt = (mix(mix(rows.astype(np.uint64)), slot) % passes).astype(np.int64)
        copies.append(rows * passes + (slot if len(rows_by_target) <= passes else dealt))
    return copies, passes
