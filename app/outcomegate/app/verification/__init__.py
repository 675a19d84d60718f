"""Runs the policy's verifiers and stores their results as evidence."""
