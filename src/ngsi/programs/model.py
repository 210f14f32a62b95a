"""All that a trained parser knows, and the one file that holds it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ngsi.errors import InputError
from ngsi.io.atomic import atomic_path
from ngsi.programs.grammar import Grammar
from ngsi.programs.landmarks import Landmarks
from ngsi.programs.network import Network, weight_shapes
from ngsi.programs.rivals import Preferences
from ngsi.programs.sentence import Vocabulary

FORMAT = "ngsi-parser"
VERSION = 1


@dataclass(frozen=True)
class Model:
    vocabulary: Vocabulary
    network: Network
    preferences: Preferences | None  # None where training met no ambiguity
    training: dict[str, Any]  # how it was trained, for the record


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    grammar = model.vocabulary.grammar
    arrays = {name: np.ascontiguousarray(array) for name, array in model.network.weights.items()}
    metadata = {
        "format": FORMAT,
        "version": str(VERSION),
        "grammar": grammar.text,
        "start": grammar.start_name,
        "rules": json.dumps(grammar.signatures),
        "spellings": json.dumps(model.vocabulary.spellings),
        "training": json.dumps(model.training),
    }
    if model.preferences is not None:
        arrays["log_odds"] = np.ascontiguousarray(model.preferences.log_odds)
        metadata["kinds"] = json.dumps(model.preferences.kinds)
    with atomic_path(path) as temporary:
        temporary.write_bytes(save(arrays, metadata))


def load_model(path: str | os.PathLike[str]) -> Model:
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


def _restore(metadata: dict[str, str], arrays: dict[str, Any]) -> Model:
    grammar = Grammar(metadata["grammar"], metadata["start"])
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
    return Model(vocabulary, Network(grammar, arrays), preferences, json.loads(metadata["training"]))
