"""Tables from what a Python session holds: arrays, sparse matrices and data frames."""
