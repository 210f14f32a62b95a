"""All that is needed to add a rule or a column type from outside the package. See docs/extending.md."""

from ngsi.matrix.algebra.gaussians import Gaussians
from ngsi.matrix.columns.base import ColumnType
from ngsi.matrix.extensions import register, unregister
from ngsi.matrix.observe.likelihood import Likelihood
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.rules.base import GroupRule

__all__ = ["ColumnType", "Gaussians", "GroupRule", "Likelihood", "Prior", "register", "unregister"]
