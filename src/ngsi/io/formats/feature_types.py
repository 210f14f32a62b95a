"""10x Genomics counts antibodies, guides and peaks in the same matrix as genes, on scales of their own."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ngsi.io.options import ReadOptions
from ngsi.io.table import as_names
from ngsi.io.wording import counted, listed

_GENES = "Gene Expression"


def wanted_features(types: Sequence[str], options: ReadOptions) -> tuple[NDArray[np.intp] | None, list[str]]:
    """The positions of the genes and of the types that are kept, or None for all features; and a note."""
    wanted = {_GENES, *as_names(options.keep)}
    others = [kind for kind in types if kind not in wanted]
    if not others or _GENES not in types:
        return None, []
    described = f"{counted(len(others), 'feature')} of type {listed(dict.fromkeys(others))}"
    if options.keep_original:
        return None, [f"Modelled {described} along with the genes, so that the filled table is whole."]
    note = f"Left out {described}, which are not genes. To model them too, name the type with --keep."
    return np.flatnonzero([kind in wanted for kind in types]), [note]
