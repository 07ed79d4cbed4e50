"""Candidates of a row that agree so far share a branch, which the network computes once.

In shape comments, A counts the unfinished candidates and N the unfinished branches.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from ..network.layers import Packing
from ..network.shapes import BOUNDARY


class Split(NamedTuple):
    """How the branches of one step became those of the next."""

    parents: Tensor  # [N] each new branch's place among the old ones
    moved: Tensor  # the new branches whose place is not their parent's


class Tree(NamedTuple):
    candidates: Tensor  # [A] their ids, which are row * candidates per row + candidate
    branches: Tensor  # [A] each candidate's branch
    leaders: Tensor  # [N] the id of one candidate of each branch
    owners: Tensor  # [N] each branch's row of the encoder's memory

    @classmethod
    def start(cls, rows: int, per_row: int, device: torch.device) -> Self:
        ids = torch.arange(rows * per_row, device=device)
        return cls(ids, ids // per_row, ids[::per_row], torch.arange(rows, device=device))

    def sizes(self) -> Tensor:
        """How many candidates share each branch, [N]."""
        counts = self.owners.new_zeros(len(self.owners), dtype=torch.float)
        return counts.index_add_(0, self.branches, counts.new_ones(len(self.branches)))

    def packing(self, rows: int, per_row: int) -> Packing:
        """Puts the branches of a row side by side, so that they attend to its memory together."""
        if per_row == 1:
            return Packing(rows, 1, self.owners)
        ordered, order = self.owners.sort(stable=True)
        ranks = torch.empty_like(order)
        ranks[order] = torch.arange(len(order), device=order.device) - torch.searchsorted(ordered, ordered)
        length = 1 + int(ranks.max())
        return Packing(rows, length, self.owners * length + ranks)

    def split(self, pieces: Tensor, vocabulary: int) -> tuple["Tree", Split] | None:
        """Drops the candidates whose piece [A] ends their text, and parts those that differ. None if all have ended."""
        going = (pieces != BOUNDARY).nonzero()[:, 0]
        if not len(going):
            return None
        children, child_of = (self.branches * vocabulary + pieces)[going].unique(return_inverse=True)
        places, moved = _places(children // vocabulary)
        parents = torch.empty_like(places).index_copy_(0, places, children // vocabulary)
        candidates, branches = self.candidates[going], places[child_of]
        leaders = torch.empty_like(places).scatter_(0, branches, candidates)
        return Tree(candidates, branches, leaders, self.owners[parents]), Split(parents, moved)


def _places(parents: Tensor) -> tuple[Tensor, Tensor]:
    """A place for each child of the sorted parents, and the places that change hands.

    A first child keeps its parent's place if that place still exists, so that little of the cache has to move.
    """
    stays = (parents != F.pad(parents, (1, -1), value=-1)) & (parents < len(parents))
    vacant = torch.ones_like(stays).index_fill_(0, parents[stays], False).nonzero()[:, 0]
    return parents.index_copy(0, (~stays).nonzero()[:, 0], vacant), vacant
