"""Errors, configuration, storage and utilities that all layers use."""
