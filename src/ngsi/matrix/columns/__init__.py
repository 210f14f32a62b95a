"""One module for each column type. Importing the package registers them."""

from ngsi.matrix.columns.base import register
from ngsi.matrix.columns.binary import BINARY
from ngsi.matrix.columns.category import CATEGORY
from ngsi.matrix.columns.continuous import CONTINUOUS
from ngsi.matrix.columns.count import COUNT
from ngsi.matrix.columns.ordinal import ORDINAL
from ngsi.matrix.columns.positive import POSITIVE

for kind in (CONTINUOUS, POSITIVE, BINARY, ORDINAL, CATEGORY, COUNT):
    register(kind)
