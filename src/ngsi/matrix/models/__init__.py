"""Models of a whole block, one module for each kind of root."""
