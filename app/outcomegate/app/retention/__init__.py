"""Deletion of trials: `prune`, `delete` and scheduled retention."""
