"""Networks that say which production to try."""
