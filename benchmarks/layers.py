"""Two real networks beside their untrained controls.

python -m benchmarks.layers digits|language [--report FILE]
"""

import argparse
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import nn

import ngsi
from benchmarks.printing import print_table


def digits():
    """A classifier trained on half of scikit-learn's digits, and inspected on the other half."""
    torch.manual_seed(0)
    images, labels = (torch.from_numpy(x) for x in load_digits(return_X_y=True))
    images, (seen, new) = images.float() / 16, torch.randperm(len(labels)).chunk(2)
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    optimiser = torch.optim.AdamW(model.parameters(), 3e-3, weight_decay=0.3)
    for _ in range(1500):
        batch = seen[torch.randint(len(seen), (128,))]
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(images[batch]), labels[batch], label_smoothing=0.05).backward()
        optimiser.step()
    print(
        f"Accuracy on the inspected half: {(model(images[new]).argmax(1) == labels[new]).float().mean():.1%}"
    )
    return ngsi.inspect_layers(model, images[new], layers=["1", "3", "4"], labels=labels[new], control=True)


def language():
    """Passages of three documents that come with Python, by their mean token in distilgpt2."""
    import inspect
    from pydoc_data.topics import topics

    from transformers import AutoModel, AutoTokenizer

    licence = Path(argparse.__file__).with_name("LICENSE.txt").read_text()
    documents = [" ".join(topics.values()), inspect.getsource(argparse), licence]
    texts = [
        " ".join(words[at : at + 18]) for words in map(str.split, documents) for at in range(0, 1800, 18)
    ]
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    tokenizer.pad_token = tokenizer.eos_token
    batch = tokenizer(texts, max_length=24, truncation=True, padding=True, return_tensors="pt")
    model, labels = AutoModel.from_pretrained("distilbert/distilgpt2"), torch.arange(3).repeat_interleave(100)
    return ngsi.inspect_layers(
        model,
        batch,
        layers=["wte", "h.0", "h.2", "h.4"],
        labels=labels,
        pool="mean",
        control=True,
        max_units=128,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=["digits", "language"])
    parser.add_argument("--report")
    options = parser.parse_args()
    table = {"digits": digits, "language": language}[options.network]()
    print(table.filter(regex="^layer|structure|rank|row_clusters|agreement").to_string())
    print_table(
        ["Layer", "Structure", "Agreement", "Untrained", "Its agreement"],
        (
            [
                own.layer,
                f"`{own.structure}`",
                f"{own.agreement:.2f}",
                f"`{own.control_structure}`",
                f"{own.control_agreement:.2f}",
            ]
            for own in table.itertuples()
        ),
    )
    if options.report:
        table.report(options.report)
