"""Writes a store's Parquet export, and loads exports into a store."""
