"""Incremental materialization of the models, and query sessions on the result."""
