"""Mends invalid texts by a guided search whose moves are edits."""
