"""Structures as trees, and their printed form. Nothing here knows a rule by name."""
