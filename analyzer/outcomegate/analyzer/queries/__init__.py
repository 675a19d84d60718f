"""Read-only queries other than the gate: listings, `explain` and users' SQL."""
