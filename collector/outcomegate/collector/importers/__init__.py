"""Readers that convert files to OTLP requests."""
