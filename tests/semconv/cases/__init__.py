"""Minimal records for each dialect, with the rows that they must produce."""
