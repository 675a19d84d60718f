"""Parses and validates evidence files and records into Arrow tables."""
