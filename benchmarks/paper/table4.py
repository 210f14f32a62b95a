"""The paper's Table 4: the structure of each layer of a GAN's generator, once it has passed a check of fit.

python -m benchmarks.paper.table4 [--generator FILE]
"""

from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from scipy.stats import kurtosis

import ngsi
from benchmarks.paper import gan
from benchmarks.paper.gan_check import check_fit
from benchmarks.paper.matrix_runs import FIRST_SEED, make_parser, tally
from benchmarks.printing import print_table, span


def inspect(model: torch.nn.Module, batches: list[torch.Tensor], depth: int) -> list[list[str]]:
    """For each layer: its name, what was found in the batches, and the ranks of those findings."""
    tables = [
        ngsi.inspect_layers(model, batch, seed=seed, depth=depth)
        for seed, batch in enumerate(batches, FIRST_SEED)
    ]
    rows = []
    for layer in tables[0]["layer"]:
        results = [table.results[layer] for table in tables]
        ranks = [result.sizes["rank"] for result in results if "rank" in result.sizes]
        rows.append(
            [layer, tally(str(result.structure) for result in results), span(ranks, "d") if ranks else ""]
        )
    return rows


def leading_kurtosis(vectors: torch.Tensor) -> str:
    """The excess kurtosis of the two leading principal components."""
    scores = torch.linalg.svd(vectors - vectors.mean(dim=0), full_matrices=False).U[:, :2]
    return " and ".join(f"{value:.1f}" for value in kurtosis(scores.numpy()))


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--steps", type=int, default=10_000, help="steps of the generator")
    parser.add_argument("--seed", type=int, default=0, help="of the data and the training")
    parser.add_argument("--samples", type=int, default=3, help="inspect this many samples")
    parser.add_argument("--rows", type=int, default=500, help="vectors in a sample")
    parser.add_argument("--generator", type=Path, help="keep the trained generator here, and reuse it")
    options = parser.parse_args(arguments)
    if options.small:
        options.steps, options.samples, options.rows = 3, 1, 20
    torch.set_num_threads(1)

    data, loadings = gan.draw_data(500 if options.small else 50_000, options.seed)
    if options.generator and options.generator.exists():
        generator = gan.make_generator()
        generator.load_state_dict(load_file(options.generator))
    else:
        generator = gan.train_generator(data, options.steps, options.seed)
        if options.generator:
            save_file(generator.state_dict(), options.generator)

    torch.manual_seed(FIRST_SEED)
    fake = generator(torch.randn(len(data), gan.NOISE_WIDTH)).detach()
    checks = check_fit(data.numpy(), fake.numpy(), loadings)
    print_table(["Check", "Generator", "Limit"], ([c.name, f"{c.value:.3f}", c.limit] for c in checks))
    print(f"Leading kurtosis: {leading_kurtosis(fake)} generated, {leading_kurtosis(data)} in the data.\n")
    if not options.small and not all(check.passed for check in checks):
        raise SystemExit("The generator fails the check of fit, so its layers were not read.")

    noise = list(torch.randn(options.samples, options.rows, gan.NOISE_WIDTH))
    samples = [data[torch.randperm(len(data))[: options.rows]] for _ in noise]
    depth = 1 if options.small else 3
    onto_codes = torch.from_numpy(np.linalg.pinv(loadings) @ loadings).float()
    cleaned = [generator(own).detach() @ onto_codes + 0.1 * torch.randn(len(own), gan.WIDTH) for own in noise]
    rows = inspect(generator, noise, depth)
    for name, batches in {"fc5's codes, with white noise": cleaned, "training data": samples}.items():
        rows += inspect(torch.nn.Sequential(OrderedDict({name: torch.nn.Identity()})), batches, depth)
    print_table(["Layer", "Structure", "Rank"], rows)


if __name__ == "__main__":
    main()
