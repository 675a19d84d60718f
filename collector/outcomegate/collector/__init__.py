"""Receives, decodes, redacts and stores telemetry and evidence, and exports them as Parquet."""
