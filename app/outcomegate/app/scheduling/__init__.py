"""Scheduled reports: issuing them, revising them and delivering them."""
