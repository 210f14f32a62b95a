"""``ngsi train cnn``."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path

import click

from ngsi.errors import InputError

_FILE = click.Path(dir_okay=False, path_type=Path)
_POSITIVE = click.IntRange(min=1)


@click.command("cnn")
@click.option("-o", "--output", type=_FILE, required=True, help="The .safetensors file to write.")
@click.option(
    "--paper",
    is_flag=True,
    help="The paper's size and schedule: width 64, and 100,000 Adam steps on batches of 100. Needs a GPU.",
)
@click.option("--width", type=click.IntRange(1, 512), help="Channels of the first layer.  [default: 16]")
@click.option("--steps", type=_POSITIVE, help="Training steps.  [default: 5,000]")
@click.option("--batch-size", type=click.IntRange(1, 4096), help="Matrices in a step.  [default: 16]")
@click.option(
    "--chain-weight",
    type=click.FloatRange(min=0, min_open=True),
    default=1.0,
    show_default=True,
    help="How many times as often as another rule each chain rule is drawn.",
)
@click.option(
    "--seed", type=click.IntRange(0, 2**63 - 1), default=0, show_default=True, help="The random seed."
)
@click.option("--device", default="cpu", show_default=True, help="A PyTorch device, such as cuda.")
@click.option("--checkpoint", type=_FILE, help="Save progress here, and resume from it if it exists.")
@click.option(
    "--checkpoint-every", type=_POSITIVE, default=500, show_default=True, help="Steps between checkpoints."
)
def command(
    output: Path,
    paper: bool,
    width: int | None,
    steps: int | None,
    batch_size: int | None,
    chain_weight: float,
    seed: int,
    device: str,
    checkpoint: Path | None,
    checkpoint_every: int,
) -> None:
    """Train the paper's convolutional guider.

    The defaults make the network that ships as --guider cnn. Use the result with --guider FILE.
    """
    if not math.isfinite(chain_weight):
        raise InputError("--chain-weight must be a finite number.")
    if checkpoint and checkpoint.resolve() == output.resolve():
        raise InputError("--checkpoint and --output must be different files.")
    try:
        from ngsi.training.cnn import PAPER_RECIPE, Recipe, train_cnn
    except ImportError as error:
        raise InputError("Training needs PyTorch: pip install 'ngsi[torch]'.") from error

    base = PAPER_RECIPE if paper else Recipe()
    recipe = replace(
        base,
        width=width or base.width,
        steps=steps or base.steps,
        batch_size=batch_size or base.batch_size,
        chain_weight=chain_weight,
        seed=seed,
    )
    losses: list[float] = []

    def show_progress(step: int, loss: float) -> None:
        losses.append(loss)
        if step % 100 == 0 or step == recipe.steps:
            click.echo(f"Step {step:,} of {recipe.steps:,}: loss {sum(losses) / len(losses):.3f}", err=True)
            losses.clear()

    train_cnn(
        output,
        recipe,
        device=device,
        checkpoint=checkpoint,
        checkpoint_every=checkpoint_every,
        on_step=show_progress,
    )
    click.echo(f"Wrote {output}.", err=True)
