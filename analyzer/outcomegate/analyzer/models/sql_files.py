"""Reads the `.sql` files that a package keeps in its `sql` directory."""

from importlib.resources import files


def read_sql(package: str, name: str, **inputs: str) -> str:
    """Return the query in `sql/NAME.sql` of `package`. Each of `inputs` defines a table name that it selects from."""
    query = (files(package) / "sql" / f"{name}.sql").read_text(encoding="utf-8")
    definitions = ", ".join(f"{table} as (\n{definition}\n)" for table, definition in inputs.items())
    return f"with {definitions} from (\n{query}\n)" if inputs else query
