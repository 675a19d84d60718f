"""The functions behind the subcommands. Their docstrings are the help text; `cli.main` registers them."""
