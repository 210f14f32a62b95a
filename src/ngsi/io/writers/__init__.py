"""One module per format. Each has `check(copy)`, which says what the format cannot hold, and `write`."""
