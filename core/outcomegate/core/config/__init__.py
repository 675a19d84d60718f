"""The schema and the loader of the policy file, `outcomegate.toml`."""
