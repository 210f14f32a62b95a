"""Rows in time: their places, their periods, and what comes next."""
