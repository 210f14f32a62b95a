"""The paper's MLP generator, trained by WGAN-GP on vectors from a dependent Gaussian scale mixture."""

from collections import OrderedDict

import numpy as np
import torch
from torch import nn

NOISE_WIDTH, WIDTH = 128, 256
CODES = 10
CRITIC_STEPS = 4
BATCH_SIZE = 64
PENALTY = 10.0


def make_generator() -> nn.Sequential:
    layers = OrderedDict(noise=nn.Identity(), fc1=nn.Linear(NOISE_WIDTH, WIDTH))
    for number in range(2, 6):
        layers[f"relu{number - 1}"] = nn.ReLU()
        layers[f"fc{number}"] = nn.Linear(WIDTH, WIDTH)
    return nn.Sequential(layers)


def draw_data(count: int, seed: int) -> torch.Tensor:
    """Ten sparse codes whose log-scales share one factor, with noise of variance 0.01.

    The log-scales are half the suite's, and the median row sets the unit. Over this many rows the suite's
    variance lies in a handful of huge ones, and its noise would bury all the others.
    """
    normal = np.random.default_rng(seed).standard_normal
    log_scales = (normal((count, 1)) @ normal((1, CODES)) + normal((count, CODES))) / 2
    signal = (np.exp(log_scales) * normal((count, CODES))) @ normal((CODES, WIDTH))
    return torch.from_numpy(signal / np.median(signal.std(axis=1)) + 0.1 * normal(signal.shape)).float()


def train_generator(data: torch.Tensor, steps: int, seed: int) -> nn.Sequential:
    torch.manual_seed(seed)
    generator = make_generator()
    critic = nn.Sequential(
        nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1)
    )
    generator_optimizer, critic_optimizer = (
        torch.optim.Adam(network.parameters(), lr=1e-4, betas=(0.5, 0.9), fused=True)
        for network in (generator, critic)
    )
    for _ in range(steps):
        with torch.no_grad():
            fakes = generator(torch.randn(CRITIC_STEPS, BATCH_SIZE, NOISE_WIDTH))
        for fake in fakes:
            real = data[torch.randint(len(data), (BATCH_SIZE,))]
            _descend(critic_optimizer, critic_loss(critic, real, fake))
        _descend(generator_optimizer, -critic(generator(torch.randn(BATCH_SIZE, NOISE_WIDTH))).mean())
    return generator


def critic_loss(critic: nn.Module, real: torch.Tensor, fake: torch.Tensor) -> torch.Tensor:
    """The Wasserstein loss, plus a penalty on slopes other than 1 between real and fake points."""
    between = torch.lerp(real, fake, torch.rand(len(real), 1)).requires_grad_()
    (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    on_real, on_fake = critic(torch.cat([real, fake])).chunk(2)
    return on_fake.mean() - on_real.mean() + PENALTY * (slope.norm(dim=1) - 1).square().mean()


def _descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward(inputs=optimizer.param_groups[0]["params"])
    optimizer.step()
