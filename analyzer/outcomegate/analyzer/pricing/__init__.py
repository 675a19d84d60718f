"""Resolves each distinct model once into rows of token rates, which the SQL models multiply by usage."""
