"""Priors over the rows of a factor, one module for each kind of node."""
