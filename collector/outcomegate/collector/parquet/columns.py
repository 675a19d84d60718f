"""SQL that converts between raw tables and export columns, which have hex ids and an inlined resource and scope."""

from typing import get_args

from outcomegate.collector.evidence.fields import LATEST_OBSERVED_AT
from outcomegate.collector.parquet.layout import TableName

TABLES: tuple[TableName, ...] = get_args(TableName)
_SCOPE_COLUMNS = "resource, scope_name, scope_version, scope_attributes"
_ID_COLUMNS: dict[TableName, list[str]] = {
    "spans": ["origin_id", "span_id", "parent_span_id"],
    "logs": ["origin_id", "span_id", "digest"],
    "metric_points": ["origin_id", "digest"],
    "evidence": ["digest"],
}
_PARTITION_TIME_SQL: dict[TableName, str] = {
    "spans": "start_ns",
    "logs": "coalesce(nullif(time_ns, 0), nullif(observed_ns, 0), epoch_ns(received_at))",
    "metric_points": "time_ns",
    "evidence": "epoch_ns(received_at)",
}

EVIDENCE_IDENTITY = "digest, case when said_again then received_at end"
"""Equal records in two exports are duplicates, unless the verifier reported a different result between them."""


def build_export_query(table: TableName, first_seq: int, last_seq: int) -> str:
    """Return SQL for the export rows of `table` from `first_seq` to `last_seq`, with their partition `day`."""
    ids = ", ".join(
        f"lpad(lower(hex({name})), {32 if name == 'digest' else 16}, '0') as {name}" for name in _ID_COLUMNS[table]
    )
    stored_columns = "columns(lambda name: name <> 'spacer_for')"
    rows = f"(select {stored_columns} from raw_{table} where seq between {first_seq} and {last_seq}) as raw"
    columns = f"raw.* replace ({ids}), make_timestamp(({_PARTITION_TIME_SQL[table]} // 1000)::bigint)::date as day"
    if table == "evidence":
        earlier_duplicates = "from raw_evidence as earlier where earlier.digest = raw.digest and earlier.seq < raw.seq"
        return f"select {columns}, exists ({earlier_duplicates}) as said_again from {rows}"
    return (
        f"select {columns}, {_SCOPE_COLUMNS}, details as origin_details from {rows} join raw_origins using (origin_id)"
    )


def build_raw_rows_query(table: TableName, exported: str) -> str:
    """Return SQL that converts the relation `exported` to the raw columns of `table`. Evidence keeps `said_again`."""
    ids = ", ".join(map(_build_hex_cast, _ID_COLUMNS[table]))
    if table == "evidence":
        # A file that was exported from store format 1 lacks this column.
        no_rows = "select null::timestamp as latest_observed_at where false"
        return f"select * replace ({ids}, {LATEST_OBSERVED_AT}) from (from {exported} union all by name {no_rows})"
    return f"select * exclude ({_SCOPE_COLUMNS}, origin_details) replace ({ids}) from {exported}"


def build_resource_scopes_query(exported: str) -> str:
    """Return SQL for the distinct `raw_origins` rows of the relation `exported`."""
    distinct_scopes = (
        f"select distinct on (origin_id) origin_id, {_SCOPE_COLUMNS}, origin_details as details from {exported}"
    )
    return f"select * replace ({_build_hex_cast('origin_id')}) from ({distinct_scopes})"


def _build_hex_cast(name: str) -> str:
    return f"('0x' || {name})::{'uhugeint' if name == 'digest' else 'ubigint'} as {name}"
