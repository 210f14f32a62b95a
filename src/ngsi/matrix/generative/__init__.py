"""A fitted structure as a distribution over rows, and all that follows from conditioning it."""
