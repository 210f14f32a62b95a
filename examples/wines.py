"""Write scikit-learn's 178 wines to a CSV file, for `make run`."""

import sys

from sklearn.datasets import load_wine

wines, cultivar = load_wine(return_X_y=True, as_frame=True)
wines.assign(cultivar=cultivar.map({0: "A", 1: "B", 2: "C"})).to_csv(sys.argv[1], index=False)
