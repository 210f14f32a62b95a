"""``ngsi train matrix``."""

from __future__ import annotations

from pathlib import Path

import click

from ngsi.errors import InputError


@click.command("matrix")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The .safetensors file to write.",
)
@click.option(
    "--matrices", type=click.IntRange(min=10), default=16000, show_default=True, help="Matrices to simulate."
)
@click.option(
    "--searches",
    type=click.IntRange(min=0),
    default=1200,
    show_default=True,
    help="Further tables, labelled with the Judge's pick from an exhaustive search.",
)
@click.option("--steps", type=click.IntRange(min=1), default=12000, show_default=True, help="Training steps.")
@click.option(
    "--seed", type=click.IntRange(0, 2**63 - 1), default=0, show_default=True, help="The random seed."
)
@click.option("--device", default="cpu", show_default=True, help="A PyTorch device, such as cuda.")
@click.option("--jobs", type=click.IntRange(min=1), help="Processes that fit matrices.  [default: all cores]")
def command(
    output: Path, matrices: int, searches: int, steps: int, seed: int, device: str, jobs: int | None
) -> None:
    """Train the default matrix guider.

    The defaults make the network that ships with ngsi. Use the result with --guider FILE.
    """
    from ngsi.io.files.atomic import check_writable

    check_writable(output)
    try:
        from ngsi.training.matrix import train_matrix_guider
    except ImportError as error:
        raise InputError("Training needs PyTorch: pip install 'ngsi[torch]'.") from error

    train_matrix_guider(
        output,
        seed=seed,
        matrices=matrices,
        searches=searches,
        steps=steps,
        device=device,
        n_jobs=jobs or -1,
        progress=lambda message: click.echo(message, err=True),
    )
    click.echo(f"Wrote {output}.", err=True)
