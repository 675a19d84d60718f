"""Runs a user's SQL query, after validating that it is read-only, within the policy's limits."""

import json
import math
import re
import time
from collections.abc import Iterator
from typing import Any

import duckdb
import pyarrow as pa

from outcomegate.analyzer.cache.session import Parameters, Session, cast_json_columns
from outcomegate.analyzer.models.catalog import VIEWS
from outcomegate.core.config.server_settings import Limits
from outcomegate.core.errors import ResultTooLargeError, TooLargeError, UserError

_ALLOWED_TABLE_FUNCTIONS = {
    "range",
    "generate_series",
    "unnest",
    "json_each",
    "json_tree",
    "duckdb_columns",
    "duckdb_views",
    "duckdb_tables",
}
_DENIED_FUNCTIONS = {"current_setting", "getenv", "json_serialize_plan", "nextval", "setval", "sleep_ms", "write_log"}
# DuckDB allocates the results of these functions outside its memory limit, and cannot be interrupted meanwhile.
_LIST_CONSTRUCTORS = {"range", "generate_series", "list_resize", "array_resize", "repeat"}
_MAX_LIST_LENGTH = 1_000_000
_SYSTEM_VIEW_PATTERN = re.compile(r"pg_settings|pragma_.*|duckdb_(?!columns|views|tables).*", re.IGNORECASE)
_READ_ONLY_MESSAGE = "SQL is read-only: the query must be one SELECT statement"
_STORE_ONLY_MESSAGE = "SQL only reads the store's views and tables"
_MAX_QUERY_CHARACTERS = 2**20
_BATCH_SIZE = 512


def run_user_sql(session: Session, query: str, parameters: Parameters, limits: Limits) -> pa.Table:
    """Return the result of `query` with `parameters`. Raise UserError if it is not read-only or exceeds `limits`."""
    if len(query) > _MAX_QUERY_CHARACTERS:
        raise TooLargeError(f"the query has {len(query):,} characters; the limit is {_MAX_QUERY_CHARACTERS:,}")
    if re.search("[\0\ud800-\udfff]", query):
        raise UserError("the query contains a NUL character, or is not valid Unicode")
    timeout_seconds = limits.query_time.total_seconds()
    deadline = time.monotonic() + timeout_seconds
    try:
        _validate_read_only(session.connection, query)
        names = set(re.findall(r"\w+", query.lower()))
        session.create_views(name for name in names if name in VIEWS or name not in session.models.models)
        session.connection.execute(f"set session max_execution_time = {math.ceil(timeout_seconds * 1000)}")
        return _fetch_within_limits(limits, session.connection.sql(query, params=parameters or None))
    except (duckdb.Error, OSError, pa.ArrowException) as error:
        # Arrow re-raises a DuckDB error during streaming as an OSError, so only its message gives its type.
        if time.monotonic() >= deadline:
            raise UserError(f"the query exceeded limits.query_time ({timeout_seconds:g} seconds)") from None
        if str(error).startswith("INTERRUPT"):
            raise duckdb.InterruptException(str(error)) from None
        if str(error).startswith("Out of Memory"):
            raise duckdb.OutOfMemoryException(str(error)) from None
        raise UserError(str(error)) from None
    except (MemoryError, RecursionError) as error:
        raise UserError(f"the query is too large or too deeply nested: {error}") from None


def _fetch_within_limits(limits: Limits, result: duckdb.DuckDBPyRelation) -> pa.Table:
    reader = result.to_arrow_reader(_BATCH_SIZE)
    batches, row_count, byte_count = [], 0, 0
    for batch in reader:
        row_count, byte_count = row_count + len(batch), byte_count + batch.nbytes
        if row_count > limits.query_rows:
            raise ResultTooLargeError(f"the result exceeds limits.query_rows ({limits.query_rows:,} rows)")
        if byte_count > limits.query_result_mib * 2**20:
            raise ResultTooLargeError(f"the result exceeds limits.query_result_mib ({limits.query_result_mib:,} MiB)")
        batches.append(batch)
    return cast_json_columns(pa.Table.from_batches(batches, reader.schema), result.types)


def _validate_read_only(connection: duckdb.DuckDBPyConnection, query: str) -> None:
    """Raise UserError unless `query` is one SELECT statement that reads only views and tables."""
    parsed = json.loads(connection.execute("select json_serialize_sql(?)", [query]).fetchall()[0][0])
    if parsed["error"] and parsed["error_type"] == "parser":
        raise UserError(f"Parser Error: {parsed['error_message']}")
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise UserError(_READ_ONLY_MESSAGE)
    table_function_calls = [
        node["function"] for node in _walk_syntax_tree(parsed) if node.get("type") == "TABLE_FUNCTION"
    ]
    for node in _walk_syntax_tree(parsed):
        builds_list = _get_function_name(node) in _LIST_CONSTRUCTORS and node not in table_function_calls
        if builds_list and _find_max_numeric_literal(node) > _MAX_LIST_LENGTH:
            raise UserError(f"{_get_function_name(node)}() is limited to lists of {_MAX_LIST_LENGTH:,} items")
        if (
            node.get("type") == "TABLE_FUNCTION"
            and (name := _get_function_name(node["function"])) not in _ALLOWED_TABLE_FUNCTIONS
        ):
            raise UserError(f"{_STORE_ONLY_MESSAGE}: {name}() is not available")
        if node.get("class") == "FUNCTION" and (name := _get_function_name(node)) in _DENIED_FUNCTIONS:
            raise UserError(f"{_STORE_ONLY_MESSAGE}: {name}() is not available")
        if node.get("type") in ("BASE_TABLE", "SHOW_REF"):
            name = node.get("table_name", "")
            if re.search(r"[./\\]", name) or _SYSTEM_VIEW_PATTERN.fullmatch(name):
                raise UserError(f"{_STORE_ONLY_MESSAGE}, not files or settings")
        if re.fullmatch("(INSERT|UPDATE|DELETE|MERGE|COPY).*_NODE", str(node.get("type"))):
            raise UserError(_READ_ONLY_MESSAGE)


def _find_max_numeric_literal(call: dict[str, Any]) -> float:
    numbers = (node["text"] for node in _walk_syntax_tree(call) if node.get("kind") in ("INTEGER", "NUMERIC"))
    return max((abs(float(number)) for number in numbers if "x" not in number.lower()), default=0)


def _get_function_name(call: dict[str, Any]) -> str:
    return str(call.get("function_name", "")).lower()


def _walk_syntax_tree(tree: Any) -> Iterator[dict[str, Any]]:
    stack = [tree]
    while stack:
        node = stack.pop()
        if isinstance(node, dict):
            yield node
            stack += node.values()
        elif isinstance(node, list):
            stack += node
