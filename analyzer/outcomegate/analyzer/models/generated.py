"""The models that are generated from the dialects and the policy."""

from collections.abc import Callable, Iterable

from outcomegate.analyzer.models.dialect_compiler import build_extraction_query
from outcomegate.analyzer.models.model import Model
from outcomegate.analyzer.models.rule_compiler import BatchProfile
from outcomegate.core.config.analysis import AnalysisPolicy
from outcomegate.core.sql_expressions import build_coalesce, build_glob_match, quote_json_pointer, quote_literal
from outcomegate.semconv import attributes
from outcomegate.semconv.dialects import DIALECTS
from outcomegate.semconv.dialects.rules import FIELD_TYPES


def generate_trace_models(policy: AnalysisPolicy, profile: BatchProfile | None) -> dict[str, Model]:
    """Return the first stage's generated models. With a `profile`, they omit the rules that cannot apply."""
    has_outcomegate_keys = profile is None or any(key.startswith(attributes.PREFIX) for key in profile.keys)
    key_pattern = quote_literal(f'"\\Q{attributes.PREFIX}\\E[^"]*":')
    extra_columns = {
        "trial_key": _select_by_service(policy, _build_trial_key),
        "has_outcomegate_key": f"regexp_matches(attributes, {key_pattern})" if has_outcomegate_keys else "false",
    }
    key_argument = _select_by_service(policy, lambda resolved: quote_literal(resolved.tools.idempotency_argument))
    return {
        "log_fields": _extract_fields("log_records", ["session_id", "trial_id"], {}, profile),
        "extracted_fields": _extract_fields("source_records", FIELD_TYPES, extra_columns, profile),
        "idempotency_arguments": Model(
            f"select origin_id, service, {key_argument} as idempotency_argument from resource_scopes",
            declared_inputs=("resource_scopes",),
        ),
    }


def generate_trial_models(policy: AnalysisPolicy) -> dict[str, Model]:
    """Return the second stage's generated models."""
    idle = _select_by_service(policy, lambda resolved: str(round(resolved.trials.idle.total_seconds() * 1e6)))
    accepted_gaps = _select_by_service(policy, lambda resolved: _build_list(resolved.trials.accept_gaps))
    return {
        "classified_tool_calls": _add_columns(
            "trial_tool_calls",
            tool_class=_select_by_service(policy, _build_tool_class),
            cost_usd=f"{_select_by_service(policy, _build_tool_cost)}::double",
            required_verifiers=f"{_select_by_service(policy, _build_required_effect_verifiers)}::varchar[]",
        ),
        "configured_trials": _add_columns(
            "trial_descriptions",
            required_verifiers=f"{_select_by_service(policy, _build_required_outcome_verifiers)}::varchar[]",
            accepted_gaps=f"{accepted_gaps}::varchar[]",
            idle=f"to_microseconds({idle})",
        ),
        "ungated_services": _list_values("service", (name for name in policy.services if not policy.is_gated(name))),
        "outcome_evaluations": _list_values("verifier", policy.evaluations.outcome),
    }


def _extract_fields(
    source: str, fields: Iterable[str], extra_columns: dict[str, str], profile: BatchProfile | None
) -> Model:
    query = build_extraction_query(source, DIALECTS, fields, extra_columns, profile, detects_gaps=fields is FIELD_TYPES)
    return Model(query, declared_inputs=(source, "resource_scopes"))


def _add_columns(source: str, **columns: str) -> Model:
    select_list = ", ".join(f"{expression} as {name}" for name, expression in columns.items())
    return Model(f"select *, {select_list} from {source}", declared_inputs=(source,))


def _list_values(column: str, values: Iterable[str]) -> Model:
    return Model(f"select unnest({_build_list(sorted(values))}::varchar[]) as {column}", declared_inputs=())


def _select_by_service(policy: AnalysisPolicy, build_expression: Callable[[AnalysisPolicy], str]) -> str:
    """Return SQL that evaluates the expression under the settings of the row's `service`."""
    default = build_expression(policy)
    overrides = {name: build_expression(policy.resolve_for_service(name)) for name in policy.services}
    cases = " ".join(f"when {quote_literal(name)} then {sql}" for name, sql in overrides.items() if sql != default)
    return f"case service {cases} else {default} end" if cases else default


def _build_trial_key(policy: AnalysisPolicy) -> str:
    """Return SQL for the value of the first of `trials.key` that is present, and that key's rank."""
    values = [
        f"nullif(coalesce(attributes ->> {quote_json_pointer(key)}, resource ->> {quote_json_pointer(key)}), '')"
        for key in policy.trials.key
    ]
    cases = (
        f"case when {value} is not null then struct_pack(rank := {rank}, id := {value}) end"
        for rank, value in enumerate(values, 1)
    )
    return f"{build_coalesce(cases)}::struct(rank integer, id varchar)"


def _build_tool_class(policy: AnalysisPolicy) -> str:
    built_in_cases = " ".join(
        f"when dialect = {quote_literal(dialect.name)} and {build_glob_match('tool', tools)} then '{tool_class}'"
        for dialect in DIALECTS
        for tool_class, tools in (("read_only", dialect.read_only_tools), ("plumbing", dialect.internal_tools))
        if tools
    )
    return f"""case
        when {build_glob_match("tool", policy.tools.effect)} then 'effect'
        when {build_glob_match("tool", policy.tools.read_only)} then 'read_only'
        when is_framework_internal then 'plumbing'
        {built_in_cases}
        else 'unclassified' end"""


def _build_tool_cost(policy: AnalysisPolicy) -> str:
    most_specific_first = sorted(policy.tools.cost_usd.items(), key=lambda entry: ("*" in entry[0], -len(entry[0])))
    return build_coalesce(
        f"case when {build_glob_match('tool', [tool])} then {usd!r} end" for tool, usd in most_specific_first
    )


def _build_required_outcome_verifiers(policy: AnalysisPolicy) -> str:
    return _build_list(name for name in policy.gate.require_verifiers if name not in policy.effect_verifiers)


def _build_required_effect_verifiers(policy: AnalysisPolicy) -> str:
    names = [
        f"case when {build_glob_match('tool', tools)} then {quote_literal(name)} end"
        for name, tools in policy.effect_verifiers.items()
        if name in policy.gate.require_verifiers
    ]
    return f"list_distinct([{', '.join(names)}])" if names else "[]"


def _build_list(values: Iterable[str]) -> str:
    return f"[{', '.join(map(quote_literal, values))}]"
