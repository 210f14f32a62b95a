"""Plain Algorithm 1: the guider's first choice at each leaf, with no score to overrule it."""

import numpy as np

from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.grammar.structure import G
from ngsi.matrix.guide.guider import advise, load_guider
from ngsi.matrix.observe.sample import sampled_cells
from ngsi.matrix.rules.moves import is_redundant


def follow_guider(values, source, *, depth=3, seed=0):
    guider, structure = load_guider(source), G
    engine = Engine(sampled_cells(values, None, None, seed), seed)
    with one_thread(), np.errstate(all="ignore"):
        while structure.depth < depth:
            advice = advise(guider, structure, engine.fit(structure).components(structure))
            firsts = {path: max(own, key=own.__getitem__) for path, own in advice.items()}
            choices = [(advice[path][form], structure.replace(path, form)) for path, form in firsts.items()]
            choices = [(p, grown) for p, grown in choices if grown != structure and not is_redundant(grown)]
            if not choices:
                break
            structure = max(choices, key=lambda choice: choice[0])[1]
    return structure
