"""One module for each production. Importing the package registers them."""

from ngsi.matrix.rules.chain import ChainRule
from ngsi.matrix.rules.clusters import ClusterRule
from ngsi.matrix.rules.features import FeatureRule
from ngsi.matrix.rules.gradient import GradientRule
from ngsi.matrix.rules.low_rank import LowRankRule
from ngsi.matrix.rules.parts import PartsRule
from ngsi.matrix.rules.regimes import RegimeRule
from ngsi.matrix.rules.registry import register
from ngsi.matrix.rules.scales import ScaleRule

for rule in (
    LowRankRule(),
    ClusterRule(),
    ChainRule(),
    FeatureRule(),
    ScaleRule(),
    RegimeRule(),
    PartsRule(),
    GradientRule(),
):
    register(rule)
