"""What one cell holds: a number, a gap, a detection limit or a word."""
