"""Benchmarks. Run one from the root with `python -m benchmarks.NAME`."""
