"""Folds, paired tests, and the search for the structure that they favour."""
