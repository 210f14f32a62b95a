"""Columns of words: which are gaps, which are one word, and in what order they stand."""
