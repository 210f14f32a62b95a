"""The one place that decides: from scores and diagnostics to a verdict. It fits nothing and sees no data."""
