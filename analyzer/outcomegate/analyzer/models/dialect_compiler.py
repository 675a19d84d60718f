"""Compiles the dialects into the SQL that extracts each field from a span or log record."""

from collections.abc import Iterable, Mapping, Sequence

from outcomegate.analyzer.models import gap_expressions
from outcomegate.analyzer.models.rule_compiler import BatchProfile, RuleCompiler
from outcomegate.core.sql_expressions import build_coalesce, quote_literal
from outcomegate.semconv.dialects.rules import (
    FIELD_TYPES,
    RESOURCE_FIELDS,
    Dialect,
    FieldType,
    ValueRule,
)

_CONVERSIONS = {
    FieldType.TEXT: "{}::varchar",
    FieldType.COUNT: "as_count({})",
    FieldType.NUMBER: "as_amount({})",
    FieldType.FLAG: "{} is not null",
    FieldType.CALLS: "{}::struct(id varchar, name varchar, content varchar)[]",
}
_ABSENT_VALUES = {FieldType.COUNT: "null::bigint", FieldType.NUMBER: "null::double", FieldType.FLAG: "false"}


def build_extraction_query(
    source: str,
    dialects: Sequence[Dialect],
    fields: Iterable[str],
    extra_columns: Mapping[str, str],
    profile: BatchProfile | None,
    *,
    detects_gaps: bool = False,
) -> str:
    """Return a query that adds `fields`, `extra_columns`, the resource scope and the dialect to `source`."""
    record_compiler = RuleCompiler(dialects, profile)
    resource_compiler = RuleCompiler(dialects, profile, is_resource=True)
    columns, resource_columns = dict(extra_columns), []
    for field in fields:
        value = record_compiler.compile_field(field)
        if field in RESOURCE_FIELDS and (resource_value := resource_compiler.compile_field(field)):
            resource_columns.append(f", {resource_value} as resource_{field}")
            value = build_coalesce([value, f"resource_{field}"])
        columns[field] = _convert_value(value, FIELD_TYPES[field])
    if detects_gaps:
        columns |= gap_expressions.build_gap_columns(record_compiler, dialects, profile)
    dialect_by_scope = build_coalesce(
        f"case when regexp_matches(scope_name, {quote_literal('^' + dialect.scope)})"
        f" then {quote_literal(dialect.name)} end"
        for dialect in record_compiler.conditional_dialects
        if dialect.scope
    )
    dialect_by_condition = build_coalesce(
        f"case when {condition} is not null then {quote_literal(dialect.name)} end"
        for dialect in record_compiler.conditional_dialects
        if dialect.when and (condition := record_compiler.compile_value(dialect.when))
    )
    event_name = record_compiler.compile_value(ValueRule("event.name")) or "null::varchar"
    return f"""
        select * exclude (parsed, record_name) replace (record_name as name),
            {", ".join(f"{sql} as {name}" for name, sql in columns.items())}
        from (
            select * exclude scope_dialect, coalesce(scope_dialect, {dialect_by_condition}) as dialect
            from (
                select *, if(is_log and not ends_with(concat(name), {event_name}), {event_name}, name) as record_name
                from (select *, {record_compiler.build_parse_expression("attributes")} as parsed from {source})
            )
            join (
                select * exclude parsed, {dialect_by_scope}::varchar as scope_dialect {"".join(resource_columns)}
                from (select *, {resource_compiler.build_parse_expression("resource")} as parsed from resource_scopes)
            ) using (origin_id)
        )"""


def _convert_value(value: str | None, field_type: FieldType) -> str:
    if value is None and field_type in _ABSENT_VALUES:
        return _ABSENT_VALUES[field_type]
    return _CONVERSIONS[field_type].format(value or "null")
