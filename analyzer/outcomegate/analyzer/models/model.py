"""One SQL model: a query, and the directives in its header.

- `-- materialized`: compute it once and keep the rows, instead of inlining it wherever it is used.
- `-- skip_unless: QUERY`: it is empty unless QUERY returns a row, so a refresh need not plan it otherwise.
- `-- empty_columns: NAME TYPE, ...`: the columns that its users need when it is skipped.

A directive continues on comment lines that are indented by four more spaces.
"""

import json
import re
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import duckdb

_DIRECTIVE = re.compile(r"^-- (materialized|skip_unless|empty_columns)(?:: (.*(?:\n--     .*)*))?$", re.MULTILINE)


@dataclass(frozen=True)
class Model:
    """A named query in the dependency graph."""

    sql: str
    is_materialized: bool = False
    skip_unless: str | None = None
    empty_columns: str | None = None
    declared_inputs: tuple[str, ...] | None = None
    """The tables that `sql` selects from. Generated models declare them, which saves parsing a long query."""

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the tables and models that `sql` selects from."""
        return find_table_names(self.sql) if self.declared_inputs is None else self.declared_inputs


def parse_model(sql: str) -> Model:
    """Return the model in the text of a `.sql` file."""
    directives = {name: value.replace("\n--", " ") for name, value in _DIRECTIVE.findall(sql)}
    return Model(sql, "materialized" in directives, directives.get("skip_unless"), directives.get("empty_columns"))


def build_table_scan(table: str, condition: str = "true") -> Model:
    """Return a model that reads the rows of `table` for which `condition` holds. Neither may name a model."""
    return Model(f"select * from {table} where {condition}", declared_inputs=())


def build_empty_model(columns: str) -> Model:
    """Return a model with no rows and these `columns`, written as in `create table`."""
    return Model(f"select unnest(null::struct({columns})) where false", declared_inputs=())


@lru_cache(maxsize=1024)
def find_table_names(sql: str) -> tuple[str, ...]:
    """Return the unqualified table names in `sql` other than its own CTEs, once per reference, by DuckDB's parser."""
    table_names: list[str] = []
    cte_names: set[str] = set()

    def collect_names(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("type") == "BASE_TABLE" and not node.get("schema_name"):
            table_names.append(node["table_name"].lower())
        if "cte_map" in node:
            cte_names.update(entry["key"].lower() for entry in node["cte_map"]["map"])
        return node

    with _open_parser().cursor() as cursor:
        [(syntax_tree,)] = cursor.execute("select json_serialize_sql(?)", [sql]).fetchall()
    json.loads(syntax_tree, object_hook=collect_names)
    return tuple(name for name in table_names if name not in cte_names)


@cache
def _open_parser() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": 1})
