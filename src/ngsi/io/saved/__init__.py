"""A table and its labels in the saved format."""
