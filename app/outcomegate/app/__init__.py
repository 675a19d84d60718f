"""Puts the collector and the analyzer together."""
