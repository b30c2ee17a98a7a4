"""Searches for small-gain certificates."""
