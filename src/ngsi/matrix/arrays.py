"""Array types shared by the matrix modules."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
