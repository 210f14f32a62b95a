"""How each cell was observed, and the weighted Gaussian cells that the engine fits in its place."""
