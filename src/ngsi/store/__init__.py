"""Saved models and results. docs/saved-format.md describes the files."""
