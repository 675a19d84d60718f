"""The `outcomegate` command."""
