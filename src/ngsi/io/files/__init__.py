"""Opening inputs, replacing outputs whole, and working arrays on disk."""
