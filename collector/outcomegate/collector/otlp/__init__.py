"""Decodes OTLP, in each of its encodings, into Arrow tables."""
