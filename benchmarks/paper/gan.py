"""The paper's MLP generator, trained adversarially on vectors from a dependent Gaussian scale mixture.

The paper gives neither its critic nor its data exactly, and used a set of such mixtures where we have one.
Its WGAN-GP does not learn the tails in so short a run. So the loss is logistic, with a penalty on the
critic's slope, and the critic sees the data's independent components on a logarithmic scale. These choices
were made on fit alone, before any layer was read.
"""

from collections import OrderedDict
from collections.abc import Callable

import numpy as np
import torch
from sklearn.decomposition import FastICA
from torch import nn
from torch.nn.functional import softplus

NOISE_WIDTH, WIDTH, CRITIC_WIDTH = 128, 256, 96
CODES = 10
BATCH_SIZE = 256
PENALTY = 0.02
LEARNING_RATES = (5e-4, 3e-3)
"""Of the generator and of the critic. Both fall to zero."""


def make_generator() -> nn.Sequential:
    layers = OrderedDict(noise=nn.Identity(), fc1=nn.Linear(NOISE_WIDTH, WIDTH))
    for number in range(2, 6):
        layers[f"relu{number - 1}"] = nn.ReLU()
        layers[f"fc{number}"] = nn.Linear(WIDTH, WIDTH)
    return nn.Sequential(layers)


def draw_data(count: int, seed: int) -> tuple[torch.Tensor, np.ndarray]:
    """Vectors and their loadings: ten sparse codes whose log-scales share a factor, and noise of sd 0.1.

    The log-scales are half the suite's, and the median row sets the unit. Over this many rows the suite's
    variance lies in a handful of huge ones, and its noise would bury all the others.
    """
    normal = np.random.default_rng(seed).standard_normal
    log_scales = (normal((count, 1)) @ normal((1, CODES)) + normal((count, CODES))) / 2
    codes, loadings = np.exp(log_scales) * normal((count, CODES)), normal((CODES, WIDTH))
    loadings /= np.median((codes @ loadings).std(axis=1))
    return torch.from_numpy(codes @ loadings + 0.1 * normal((count, WIDTH))).float(), loadings


def critic_view(data: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
    """The data's independent components on a logarithmic scale, their sizes, and the length of the rest.

    Given the raw vectors, a critic spends itself on their covariance and teaches nothing about the tails.
    """
    ica = FastICA(CODES, random_state=0).fit(data.double().numpy())
    unmixing, mixing = (torch.from_numpy(matrix.T).float() for matrix in (ica.components_, ica.mixing_))
    typical = (data @ unmixing).abs().median(dim=0).values

    def view(vectors: torch.Tensor) -> torch.Tensor:
        components = vectors @ unmixing
        signed = torch.asinh(components / typical)
        # Turned down, or the generator's failure to copy white noise would be all that the critic saw.
        rest = 0.03 * (vectors - components @ mixing).norm(dim=1, keepdim=True)
        return torch.cat([signed, signed.abs() - 1, rest], dim=1)

    return view


def train_generator(data: torch.Tensor, steps: int, seed: int) -> nn.Sequential:
    torch.manual_seed(seed)
    generator, view = _start_generator(data), critic_view(data)
    seen = view(data)
    critic = nn.Sequential(
        nn.Linear(seen.shape[1], CRITIC_WIDTH),
        nn.SiLU(),
        nn.Linear(CRITIC_WIDTH, CRITIC_WIDTH),
        nn.SiLU(),
        nn.Linear(CRITIC_WIDTH, 1),
    )
    generator_optimizer, critic_optimizer = optimizers = [
        torch.optim.Adam(network.parameters(), betas=(0.0, 0.99), fused=True)
        for network in (generator, critic)
    ]
    for step in range(steps):
        for optimizer, rate in zip(optimizers, LEARNING_RATES, strict=True):
            optimizer.param_groups[0]["lr"] = rate * (1 - step / steps)
        with torch.autocast("cpu", torch.bfloat16):
            vectors = run_centred(generator, torch.randn(BATCH_SIZE, NOISE_WIDTH))
        fake, real = view(vectors.float()), seen[torch.randint(len(seen), (BATCH_SIZE,))]
        _descend(critic_optimizer, critic_loss(critic, real, fake.detach()))
        _descend(generator_optimizer, -critic(fake).mean())
    fold_centring(generator, torch.randn(20_000, NOISE_WIDTH))
    return generator


@torch.no_grad()
def _start_generator(data: torch.Tensor) -> nn.Sequential:
    """Random hidden layers that keep the size of their input, and an output within the data's span."""
    generator = make_generator()
    for layer in generator[1::2]:
        nn.init.orthogonal_(layer.weight, 2**0.5)
        nn.init.normal_(layer.bias, -0.3, 0.3)
    sample = data[:5000]
    _, lengths, axes = torch.linalg.svd(sample / len(sample) ** 0.5, full_matrices=False)
    generator.fc5.weight.copy_((axes.T * lengths)[:, :CODES] @ generator.fc5.weight[:CODES])
    generator.fc5.bias.zero_()
    return generator


def run_centred(generator: nn.Sequential, values: torch.Tensor) -> torch.Tensor:
    """Centre each layer's input. Otherwise every step moves the output's mean, and the two chase it."""
    for layer in generator:
        values = layer(values - values.mean(dim=0) if isinstance(layer, nn.Linear) else values)
    return values


@torch.no_grad()
def fold_centring(generator: nn.Sequential, values: torch.Tensor) -> None:
    """Move the centring of these inputs into the biases, which leaves the paper's plain network."""
    for layer in generator:
        if isinstance(layer, nn.Linear):
            layer.bias -= layer.weight @ values.mean(dim=0)
        values = layer(values)


def critic_loss(critic: nn.Module, real: torch.Tensor, fake: torch.Tensor) -> torch.Tensor:
    """The logistic loss, plus a penalty on the critic's slope at real points (Mescheder et al., 2018)."""
    some = real[: len(real) // 4].clone().requires_grad_()
    (slope,) = torch.autograd.grad(critic(some).sum(), some, create_graph=True)
    on_real, on_fake = critic(torch.cat([real, fake])).chunk(2)
    return (softplus(-on_real) + softplus(on_fake)).mean() + PENALTY * slope.square().sum(dim=1).mean()


def _descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward(inputs=optimizer.param_groups[0]["params"])
    optimizer.step()
