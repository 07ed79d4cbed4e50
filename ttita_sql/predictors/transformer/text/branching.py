"""Candidates of a row that agree so far share a branch, which the network computes once.

The tree lives on the host, which thus knows every shape. A step waits for the device only once, for its pieces.
In shape comments, A counts the unfinished candidates and N the unfinished branches.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ..devices import to_device
from ..network.layers import Packing
from ..network.shapes import BOUNDARY


class Branches(NamedTuple):
    """A `Tree` on the device."""

    candidates: Tensor  # [A]
    branches: Tensor  # [A]
    leaders: Tensor  # [N]
    owners: Tensor  # [N]
    rows: Tensor  # [N] each branch's row of the batch
    sizes: Tensor  # [N] how many candidates share it
    packing: Packing  # puts the branches of a row side by side, so that they attend to its memory together


class Handover(NamedTuple):
    """How the branches of one step, or its rows of memory, become those of the next."""

    parents: Tensor  # each new one's place among the old ones
    moved: Tensor  # the new ones whose place is not their parent's

    def apply(self, tensor: Tensor, dim: int = 0) -> Tensor:
        """Overwrites the tensor, which must have room for the new ones, and returns their part of it."""
        if len(self.moved):
            tensor.index_copy_(dim, self.moved, tensor.index_select(dim, self.parents[self.moved]))
        return tensor.narrow(dim, 0, len(self.parents))


class Split(NamedTuple):
    branches: Handover
    memory: Handover
    picks: Tensor  # [N] for each new branch, the place of one of its candidates among the old unfinished ones


class Tree(NamedTuple):
    per_row: int  # candidates
    candidates: np.ndarray  # [A] their ids, which are row * per_row + candidate
    branches: np.ndarray  # [A] each candidate's branch
    leaders: np.ndarray  # [N] the id of one candidate of each branch
    owners: np.ndarray  # [N] each branch's row of the encoder's memory, which keeps only unfinished rows

    @classmethod
    def start(cls, rows: int, per_row: int) -> Self:
        ids = np.arange(rows * per_row)
        return cls(per_row, ids, ids // per_row, np.arange(rows) * per_row, np.arange(rows))

    def on(self, device: torch.device) -> Branches:
        rows, sizes = self.leaders // self.per_row, np.bincount(self.branches).astype(np.float32)
        arrays = (self.candidates, self.branches, self.leaders, self.owners, rows, sizes)
        return Branches._make([*(to_device(array, device) for array in arrays), self._packing(device)])

    def _packing(self, device: torch.device) -> Packing:
        counts, order = np.bincount(self.owners), np.argsort(self.owners, kind="stable")
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
        rows, length = len(counts), int(counts.max())
        places = self.owners * length + ranks
        is_full_grid = np.array_equal(places, np.arange(rows * length))
        return Packing(rows, length, None if is_full_grid else to_device(places, device))

    def split(self, pieces: Tensor, vocabulary: int) -> tuple["Tree", Split] | None:
        """Drops the candidates whose piece [A] ends their text, and parts those that differ. None if all have ended."""
        chosen = pieces.cpu().numpy()
        going = np.flatnonzero(chosen != BOUNDARY)
        if not len(going):
            return None
        children, child_of = np.unique(self.branches[going] * vocabulary + chosen[going], return_inverse=True)
        places, parents = _inherit_places(children // vocabulary)
        branches, picks = places[child_of], np.empty_like(places)
        picks[branches] = going

        unfinished_rows, row_of = np.unique(self.owners[parents], return_inverse=True)
        row_places, row_parents = _inherit_places(unfinished_rows)
        tree = Tree(self.per_row, self.candidates[going], branches, self.candidates[picks], row_places[row_of])
        device = pieces.device
        return tree, Split(_handover(parents, device), _handover(row_parents, device), to_device(picks, device))


def _inherit_places(parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A place for each child of the sorted parents, and the parent of the child in each place.

    A first child keeps its parent's place if that place still exists, so that little has to move.
    """
    stays = (np.diff(parents, prepend=-1) != 0) & (parents < len(parents))
    is_vacant = np.ones(len(parents), bool)
    is_vacant[parents[stays]] = False
    places, parent_by_place = parents.copy(), np.empty_like(parents)
    places[~stays] = np.flatnonzero(is_vacant)
    parent_by_place[places] = parents
    return places, parent_by_place


def _handover(parents: np.ndarray, device: torch.device) -> Handover:
    moved = np.flatnonzero(parents != np.arange(len(parents)))
    return Handover(to_device(parents, device), to_device(moved, device))
