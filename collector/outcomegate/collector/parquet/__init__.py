"""Exports raw rows to Parquet files, and loads them back into a store."""
