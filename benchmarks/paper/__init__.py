"""The baselines, tables and figures of the paper."""
