"""All that a trained parser knows, and the one file that holds it."""

import json
import os
from collections import Counter
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ngsi.errors import InputError
from ngsi.io.files.atomic import atomic_path
from ngsi.programs.conflicts import Contender, Ruling
from ngsi.programs.grammar import Grammar
from ngsi.programs.habits import Habits
from ngsi.programs.imports import Imports
from ngsi.programs.landmarks import Landmarks
from ngsi.programs.network import Network, weight_shapes
from ngsi.programs.rivals import Preferences
from ngsi.programs.sentence import Vocabulary

FORMAT = "ngsi-parser"
VERSION = 2
LANGUAGES = ("while",)


@dataclass(frozen=True)
class TrainedParser:
    vocabulary: Vocabulary
    network: Network
    preferences: Preferences | None  # None where training met no ambiguity
    training: dict[str, Any]  # how it was trained, for the record
    # None for a file of version 1, whose conflicts are still settled by the network and the preferences.
    rulings: Counter[Ruling] | None = field(default_factory=Counter)
    habits: Habits = field(default_factory=Habits)


def builtin_model(language: str) -> TrainedParser:
    if language not in LANGUAGES:
        raise InputError(f"no built-in language {language!r}; choose from: {', '.join(LANGUAGES)}")
    with resources.as_file(
        resources.files("ngsi.programs") / "languages" / f"{language}.safetensors"
    ) as path:
        return load_model(path)


def save_model(model: TrainedParser, path: str | os.PathLike[str]) -> None:
    grammar = model.vocabulary.grammar
    stored = {**model.network.weights, **model.habits.tables}
    arrays = {name: np.ascontiguousarray(array) for name, array in stored.items()}
    metadata = {
        "format": FORMAT,
        "version": str(VERSION),
        "grammar": grammar.text,
        "imports": json.dumps(grammar.imported),
        "start": grammar.start_name,
        "rules": json.dumps(grammar.signatures),
        "spellings": json.dumps(model.vocabulary.spellings),
        "training": json.dumps(model.training),
    }
    if model.preferences is not None:
        arrays["log_odds"] = np.ascontiguousarray(model.preferences.log_odds)
        metadata["kinds"] = json.dumps(model.preferences.kinds)
    if model.rulings is not None:
        metadata["rulings"] = json.dumps(list(model.rulings.items()))
    with atomic_path(path) as temporary:
        temporary.write_bytes(save(arrays, metadata))


def load_model(path: str | os.PathLike[str]) -> TrainedParser:
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(
            f"cannot read the parser {path}: {'it is not a file' if file.exists() else 'no such file'}"
        )
    try:
        with safe_open(file, framework="numpy") as stored:
            metadata = stored.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise InputError("it is not a parser saved by ngsi")
            if int(metadata["version"]) > VERSION:
                raise InputError("it was saved by a newer ngsi. Upgrade to read it")
            names = stored.keys()
            return _restore(metadata, {name: stored.get_tensor(name) for name in names})
    except (InputError, OSError) as error:
        raise InputError(f"cannot read the parser {path}: {error}") from error
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"cannot read the parser {path}: it is damaged, or not a parser saved by ngsi"
        ) from error


def _restore(metadata: dict[str, str], arrays: dict[str, Any]) -> TrainedParser:
    grammar = Grammar(
        metadata["grammar"], metadata["start"], Imports(json.loads(metadata.get("imports", "{}")))
    )
    if grammar.signatures != json.loads(metadata["rules"]):
        raise InputError("its grammar no longer gives the rules that it was trained on. Train it again")
    vocabulary = Vocabulary(
        Landmarks(grammar), [(name, text) for name, text in json.loads(metadata["spellings"])]
    )
    shapes = weight_shapes(vocabulary.size, len(grammar.rules), len(arrays["hidden_gates"]))
    kinds = [(int(rule), int(word)) for rule, word in json.loads(metadata.get("kinds", "[]"))]
    if kinds:
        shapes["log_odds"] = (len(kinds) + 1, len(kinds) + 1)
    for name, shape in shapes.items():
        if arrays[name].shape != shape or not np.isfinite(arrays[name]).all():
            raise InputError(f"its array {name} is damaged")
    preferences = Preferences(kinds, arrays.pop("log_odds")) if kinds else None
    habits = Habits({name: arrays.pop(name) for name in list(arrays) if name not in shapes})
    rulings = _rulings(json.loads(metadata["rulings"])) if "rulings" in metadata else None
    training = json.loads(metadata["training"])
    return TrainedParser(vocabulary, Network(grammar, arrays), preferences, training, rulings, habits)


def _rulings(rows: list[Any]) -> Counter[Ruling]:
    return Counter(
        {
            Ruling(int(state), int(terminal), Contender(*winner), Contender(*loser)): int(count)
            for (state, terminal, winner, loser), count in rows
        }
    )
