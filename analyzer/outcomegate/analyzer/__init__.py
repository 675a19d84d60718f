"""Rows in, verdict out."""
