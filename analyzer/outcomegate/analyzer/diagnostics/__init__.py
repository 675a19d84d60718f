"""Diagnostics of the stored telemetry: the problems that `doctor` lists, and the summary that `init` uses."""
