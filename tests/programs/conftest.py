import numpy as np
import pytest

from ngsi.programs import Parser
from ngsi.programs.grammar import Grammar
from ngsi.programs.landmarks import Landmarks
from ngsi.programs.model import TrainedParser
from ngsi.programs.network import Network, weight_shapes
from ngsi.programs.sentence import Vocabulary


@pytest.fixture(scope="session")
def while_parser():
    return Parser.builtin("while")


@pytest.fixture(scope="session")
def untrained():
    """Makes parsers with random weights. With search on, the weights must not change any answer."""

    def make(text):
        grammar = Grammar(text)
        vocabulary = Vocabulary(Landmarks(grammar))
        random = np.random.default_rng(0)
        shapes = weight_shapes(vocabulary.size, len(grammar.rules), width=4)
        weights = {name: random.standard_normal(shape, dtype=np.float32) for name, shape in shapes.items()}
        return Parser(TrainedParser(vocabulary, Network(grammar, weights), None, {}))

    return make
