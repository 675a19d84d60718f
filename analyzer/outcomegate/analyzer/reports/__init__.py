"""Renders the gate report and the explanation of a trial."""
