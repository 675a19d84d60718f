"""Semantic conventions as data: attribute names, dialects and the evidence record."""
