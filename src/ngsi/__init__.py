"""Neurally-guided structure inference."""
