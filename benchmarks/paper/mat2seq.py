"""The paper's data-driven baseline: a CNN encoder and a GRU that spells out the whole structure.

python -m benchmarks.paper.mat2seq        trains it again, and replaces the weights beside this file
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from ngsi.matrix.guide.cnn import CLASSES, crops, load_cnn, to_canvases
from ngsi.training.cnn_data import draw_batch

WEIGHTS = Path(__file__).with_name("mat2seq.safetensors")
SYMBOLS = "$GMBC'+s()"
END = SYMBOLS.index("$")
LONGEST = 24
HIDDEN = 128
BATCH_SIZE = 16
IGNORED = -100


class Mat2Seq(nn.Module):
    """The encoder starts as the trained CNN guider's, so the baseline has had all the guider's training."""

    def __init__(self) -> None:
        super().__init__()
        guider = load_cnn().network
        self.encoder = guider.encoder
        self.bridge = nn.Sequential(nn.Linear(guider.head.in_features, HIDDEN), nn.Tanh())
        self.embedding = nn.Embedding(len(SYMBOLS), 16)
        self.decoder = nn.GRU(16 + HIDDEN, HIDDEN, batch_first=True)
        self.output = nn.Linear(HIDDEN, len(SYMBOLS))

    def encode(self, matrices: list[np.ndarray]) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=self.training):
            features = self.encoder(to_canvases(matrices))
        return self.bridge(features.float())

    def decode(self, code: torch.Tensor, previous: torch.Tensor) -> torch.Tensor:
        """The logits of the symbol that follows each of ``previous``."""
        steps = torch.cat([self.embedding(previous), code[:, None].expand(-1, previous.shape[1], -1)], dim=2)
        return self.output(self.decoder(steps, code[None])[0])

    @torch.inference_mode()
    def spell(self, matrix: np.ndarray) -> str:
        code = self.encode(crops(matrix)).mean(dim=0, keepdim=True)
        symbols = [END]
        for _ in range(LONGEST):
            symbols.append(int(self.decode(code, torch.tensor([symbols]))[0, -1].argmax()))
            if symbols[-1] == END:
                break
        return "".join(SYMBOLS[symbol] for symbol in symbols).strip("$")


def load(path: Path = WEIGHTS) -> Mat2Seq:
    model = Mat2Seq()
    model.load_state_dict(load_file(path))
    return model.eval()


def train(steps: int, seed: int) -> tuple[Mat2Seq, list[float]]:
    """Teacher forcing on the guider's kind of data. Returns the model and each step's loss."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    model = Mat2Seq().to(memory_format=torch.channels_last).train()
    fresh = [value for name, value in model.named_parameters() if not name.startswith("encoder.")]
    optimizer = torch.optim.Adam(
        [{"params": fresh}, {"params": model.encoder.parameters(), "lr": 1e-4}], 2e-3
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
    spellings = [torch.tensor([SYMBOLS.index(symbol) for symbol in f"${rule}$"]) for rule in CLASSES]
    targets = nn.utils.rnn.pad_sequence(spellings, batch_first=True, padding_value=IGNORED)
    losses = []
    for _ in range(steps):
        matrices, labels = draw_batch(rng, BATCH_SIZE)
        target = targets[labels]
        logits = model.decode(model.encode(matrices), target[:, :-1].clamp(min=END))
        loss = nn.functional.cross_entropy(logits.transpose(1, 2), target[:, 1:], ignore_index=IGNORED)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return model.eval(), losses


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("-o", "--output", type=Path, default=WEIGHTS)
    options = parser.parse_args(arguments)
    torch.set_num_threads(1)
    model, losses = train(options.steps, options.seed)
    command = f"python -m benchmarks.paper.mat2seq --steps {options.steps} --seed {options.seed}"
    weights = {name: value.contiguous() for name, value in model.state_dict().items()}
    save_file(weights, options.output, {"command": command})
    print(f"Loss per symbol: {losses[0]:.3f} at first, {np.mean(losses[-100:]):.3f} at the end.")


if __name__ == "__main__":
    main()
