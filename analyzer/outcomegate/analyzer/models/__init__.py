"""The SQL models, their dependency graph and the dialect compiler."""
