"""One engine, for a fold and for the whole matrix."""
