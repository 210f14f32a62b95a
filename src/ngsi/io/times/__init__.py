"""Dates as people write them, and the steps between them."""
