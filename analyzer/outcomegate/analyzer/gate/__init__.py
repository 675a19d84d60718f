"""Computes the gate report from the trials of a selection."""
