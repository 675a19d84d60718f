"""Clients for the target systems that verifiers query. Model-generated values are only bound, never executed."""
