"""Neurally-guided structure inference: find out what kind of structure a table holds.

The names in ``__all__`` are public. They load on first use, so that ``ngsi --help`` stays quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ngsi.errors import InputError

if TYPE_CHECKING:
    from ngsi.api import discover, fit, load, simulate
    from ngsi.estimator import StructureModel
    from ngsi.io.read import read_matrix, read_table
    from ngsi.layers import inspect_layers
    from ngsi.model.model import Model
    from ngsi.pooling import pool
    from ngsi.result import Result

__version__ = "0.2.0"

__all__ = [
    "InputError",
    "Model",
    "Result",
    "StructureModel",
    "discover",
    "fit",
    "inspect_layers",
    "load",
    "pool",
    "read_matrix",
    "read_table",
    "simulate",
]

_HOMES = {
    "Model": "ngsi.model.model",
    "Result": "ngsi.result",
    "StructureModel": "ngsi.estimator",
    "discover": "ngsi.api",
    "fit": "ngsi.api",
    "inspect_layers": "ngsi.layers",
    "load": "ngsi.api",
    "pool": "ngsi.pooling",
    "read_matrix": "ngsi.io.read",
    "read_table": "ngsi.io.read",
    "simulate": "ngsi.api",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'ngsi' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
