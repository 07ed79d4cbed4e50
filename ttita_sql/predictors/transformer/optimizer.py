"""Muon on the hidden matrices and AdamW on the rest."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial, reduce

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from .devices import training_precision
from .recipe import Recipe
from .workers import side_by_side

Gradients = Sequence[Tensor]  # one for each of `Optimizer.parameters`
MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Keller Jordan's coefficients
NEWTON_SCHULZ_STEPS = 5
ADAMW_UPDATE_SIZE = 0.2  # its usual root mean square. Muon's update is scaled to it, so that one rate serves both.


def orthogonalize(matrices: Tensor) -> Tensor:
    """Brings each matrix's singular values near 1. [count, rows, columns], with rows <= columns."""
    a, b, c = NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    with training_precision(matrices.device):
        for _ in range(NEWTON_SCHULZ_STEPS):
            gram = x @ x.mT
            x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()


def wide(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


def summed(shards: Sequence[Gradients], indexes: list[int]) -> list[Tensor]:
    return [reduce(torch.add, (shard[i] for shard in shards)) for i in indexes]


class Optimizer:
    """`torch.optim.Muon` treats one matrix at a time, which at these sizes takes as long as the rest of a step.

    Here matrices of one shape go together. AdamW is PyTorch's function, as its class imports the compiler.
    """

    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        self.recipe = recipe
        self.parameters = [parameter for parameter in network.parameters() if parameter.numel()]
        self.values = [parameter.detach() for parameter in self.parameters]
        linear = {id(module.weight) for module in network.modules() if isinstance(module, nn.Linear)}
        # Both hold indexes of `parameters`.
        self.groups: dict[torch.Size, list[int]] = defaultdict(list)
        self.others: list[int] = []
        for i, parameter in enumerate(self.parameters):
            # A layer with an odd size reads features or gives logits, and Muon suits neither.
            hidden = recipe.optimization.muon and id(parameter) in linear and not any(n % 16 for n in parameter.shape)
            (self.groups[wide(parameter).shape] if hidden else self.others).append(i)
        self.momenta = {shape: self.values[0].new_zeros(len(group), *shape) for shape, group in self.groups.items()}
        self.means, self.squares = ([torch.zeros_like(self.values[i]) for i in self.others] for _ in range(2))
        self.counts = [self.values[i].new_zeros(()) for i in self.others]

    def step(self, shards: Sequence[Gradients], rate: float) -> None:
        """Descends the sum of the shards' gradients."""
        costliest_first = sorted(self.groups, key=lambda shape: -shape[0] * self.momenta[shape].numel())
        tasks = [partial(self._muon, shape, shards, rate) for shape in costliest_first]
        list(side_by_side([partial(self._adamw, shards, rate), *tasks], self.values[0].device))

    def _muon(self, shape: torch.Size, shards: Sequence[Gradients], rate: float) -> None:
        matrices = [wide(self.values[i]) for i in self.groups[shape]]
        gradients = torch.stack([wide(gradient) for gradient in summed(shards, self.groups[shape])])
        momentum = self.momenta[shape].lerp_(gradients, 1 - MOMENTUM)
        updates = orthogonalize(gradients.lerp_(momentum, MOMENTUM))
        torch._foreach_mul_(matrices, 1 - rate * self.recipe.weight_decay)
        torch._foreach_add_(matrices, updates.unbind(), alpha=-rate * ADAMW_UPDATE_SIZE * shape[1] ** 0.5)

    def _adamw(self, shards: Sequence[Gradients], rate: float) -> None:
        adamw(
            [self.values[i] for i in self.others],
            [gradient.contiguous() for gradient in summed(shards, self.others)],
            self.means,
            self.squares,
            [],
            self.counts,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=self.recipe.optimization.adam_beta2,
            lr=rate,
            weight_decay=self.recipe.weight_decay,
            eps=1e-8,
            maximize=False,
        )
