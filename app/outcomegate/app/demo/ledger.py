"""The demo's target system: a payment ledger in a SQLite file."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path


class Ledger:
    """A new ledger at `path`, with the amount owed for each order id in `owed_cents`."""

    def __init__(self, path: Path, owed_cents: Mapping[str, int]) -> None:
        self._path = path
        self._execute_statement("create table entries (trial_id, tool, order_id, amount_cents, idempotency_key)")
        self._execute_statement("create table orders (order_id, owed_cents)")
        for order in owed_cents.items():
            self._execute_statement("insert into orders values (?, ?)", *order)

    def add_entry(self, trial_id: str, tool: str, order_id: str, amount_cents: int, idempotency_key: str) -> None:
        """Record that `tool` was applied to `order_id`."""
        statement = "insert into entries values (?, ?, ?, ?, ?)"
        self._execute_statement(statement, trial_id, tool, order_id, amount_cents, idempotency_key)

    def _execute_statement(self, statement: str, *parameters: object) -> None:
        with closing(sqlite3.connect(self._path)) as connection, connection:
            connection.execute(statement, parameters)
