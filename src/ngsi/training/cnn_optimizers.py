"""The optimisers of the CNN guider: the paper's Adam, and Muon for runs on a small budget."""

from __future__ import annotations

import torch
from torch.optim import Adam, Optimizer

_MOMENTUM = 0.9
# An orthogonal step has far smaller entries than Adam's, so this lets both share one learning rate.
_STEP_SCALE = 15.0


def make_optimizers(network: torch.nn.Module, *, muon: bool) -> list[Optimizer]:
    """Optimisers that between them own every parameter. The caller sets their learning rates."""
    parameters = list(network.parameters())
    if not muon:
        return [Adam(parameters, betas=(0.9, 0.9))]
    return [
        KernelMuon([parameter for parameter in parameters if parameter.ndim == 4], {"lr": 0.0}),
        Adam([parameter for parameter in parameters if parameter.ndim != 4]),
    ]


class KernelMuon(Optimizer):
    """Nesterov momentum, orthogonalised. ``torch.optim.Muon`` does this for matrices but refuses kernels."""

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for kernel in group["params"]:
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            momentum.lerp_(kernel.grad, 1 - _MOMENTUM)
            direction = _orthogonalise(kernel.grad.lerp(momentum, _MOMENTUM).flatten(1))
            kernel.detach().sub_(direction.view(kernel.shape), alpha=_STEP_SCALE * group["lr"])


def _orthogonalise(matrix: torch.Tensor) -> torch.Tensor:
    """Push every singular value close to 1 with Muon's quintic Newton-Schulz iteration."""
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix
