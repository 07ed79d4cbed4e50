"""Muon on the hidden matrices and AdamW on the rest."""

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from .devices import training_precision
from .recipe import Recipe

MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Keller Jordan's coefficients


def orthogonalize(matrices: Tensor) -> Tensor:
    """Brings each matrix's singular values near 1. [count, rows, columns], with rows <= columns."""
    a, b, c = NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    with training_precision(matrices.device):
        for _ in range(5):
            gram = x @ x.mT
            x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()


def wide(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


class Optimizer:
    """`torch.optim.Muon` treats one matrix at a time, which at these sizes takes as long as the rest of a step.

    Here matrices of one shape go together. AdamW is PyTorch's function, as its class imports the compiler.
    """

    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        self.recipe = recipe
        self.parameters = [parameter for parameter in network.parameters() if parameter.numel()]
        self.groups: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for module in network.modules():
            if (
                recipe.modern_optimizer
                and isinstance(module, nn.Linear)
                and not any(n % 16 for n in module.weight.shape)
            ):
                self.groups[wide(module.weight).shape].append(module.weight)
        self.momenta = {shape: group[0].new_zeros(len(group), *shape) for shape, group in self.groups.items()}
        matrices = {id(matrix) for group in self.groups.values() for matrix in group}
        self.others: list[Tensor] = [parameter for parameter in self.parameters if id(parameter) not in matrices]
        self.means, self.squares = ([torch.zeros_like(p) for p in self.others] for _ in range(2))
        self.counts = [parameter.new_zeros(()) for parameter in self.others]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        def gradient(parameter: Tensor) -> Tensor:
            return torch.zeros_like(parameter) if parameter.grad is None else parameter.grad

        decay = self.recipe.weight_decay
        for shape, group in self.groups.items():
            gradients = torch.stack([wide(gradient(matrix)) for matrix in group])
            momentum = self.momenta[shape].lerp_(gradients, 1 - MOMENTUM)
            updates = orthogonalize(gradients.lerp_(momentum, MOMENTUM))
            torch._foreach_mul_(group, 1 - rate * decay)
            # Scaled to the size of an AdamW update, so that one rate serves both.
            torch._foreach_add_(
                [wide(matrix) for matrix in group], updates.unbind(), alpha=-rate * 0.2 * shape[1] ** 0.5
            )
        adamw(
            self.others,
            [gradient(parameter).contiguous() for parameter in self.others],
            self.means,
            self.squares,
            [],
            self.counts,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.99 if self.recipe.modern_optimizer else 0.999,
            lr=rate,
            weight_decay=decay,
            eps=1e-8,
            maximize=False,
        )
        for parameter in self.parameters:
            parameter.grad = None
