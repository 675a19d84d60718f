"""Renders the starter policy. Every suggestion is a comment, so the policy changes no default."""

import json
import re
from collections.abc import Iterator

from outcomegate.analyzer.diagnostics.telemetry_summary import TelemetrySummary, UnclassifiedTool
from outcomegate.core.formatting import escape_control_characters, pluralize

_MAX_ARGUMENTS = 8
_EXAMPLE_TOOL = UnclassifiedTool(name="issue_refund", call_count=0, arguments=[])
_GATE_SECTION = """\
[gate]
# By default every declared completion must be verified, and every effect too. Further limits:
# min_trials = 20
# max_cost_per_verified_outcome_usd = 0.50
"""


def render_starter_policy(summary: TelemetrySummary) -> str:
    """Return the TOML text of a policy whose comments are based on `summary`."""
    header = f"# The Outcomegate policy, generated from {pluralize(summary.trials, 'trial')}.\n"
    sections = (
        _render_trials_section(summary),
        _render_tools_section(summary),
        [_GATE_SECTION],
        _render_prices_section(summary),
        _render_verifiers_section(summary),
    )
    return "\n".join([header, *("\n".join(lines).rstrip() + "\n" for lines in sections)])


def _render_trials_section(summary: TelemetrySummary) -> Iterator[str]:
    yield "[trials]"
    yield "# A trial is one trace, unless its spans have outcomegate.trial.id or an attribute listed here."
    if candidate := summary.trial_key:
        traces, groups = pluralize(candidate.trace_count, "trace"), pluralize(candidate.value_count, "group")
        yield f"# This attribute combines {traces} into {groups}. Use it if a group is one attempt at one task."
    yield f"# key = [{_quote_toml_string(candidate.key if candidate else 'gen_ai.conversation.id')}]"


def _render_tools_section(summary: TelemetrySummary) -> Iterator[str]:
    yield "[tools]"
    yield "# Unless its tool is listed as read-only, a call is an effect, and is unknown until evidence resolves it."
    yield "# A tool's name does not prove that it only reads, so classify each tool yourself. * matches any text."
    for tool in summary.tools:
        argument_names = escape_control_characters(", ".join(tool.arguments[:_MAX_ARGUMENTS]))
        suffix = f"; arguments: {argument_names}" if tool.arguments else ""
        yield f"#   {_quote_toml_string(tool.name)},  # {pluralize(tool.call_count, 'call')}{suffix}"
    yield "read_only = []"
    yield "effect = []"


def _render_prices_section(summary: TelemetrySummary) -> Iterator[str]:
    yield "# Prices are in US dollars per million tokens. " + (
        "These models have none, so their cost is unknown."
        if summary.unpriced_models
        else "A price set here overrides the catalogue's."
    )
    for model in summary.unpriced_models or ["my-model"]:
        yield from ("# [[prices]]", f"# model = {_quote_toml_string(model)}", "# input =", "# output =", "")


def _render_verifiers_section(summary: TelemetrySummary) -> Iterator[str]:
    id_placeholder = "task_id" if summary.trials_with_task else "trial_id"
    yield "# Verifiers query the systems that the agent writes to. The types are sql, http, file and command."
    yield "# One without `tool` verifies outcomes, and can use trial_id, task_id, variant and conversation_id."
    yield "# [[verifiers]]"
    yield '# name = "task-done"'
    yield '# type = "command"  # Exit 0 is verified, 1 is failed, anything else is unavailable.'
    yield f'# command = ["./check.sh", "{{{id_placeholder}}}"]'
    yield ""
    yield "# One with `tool` verifies that tool's effects, and can also use the call's arguments."
    yield "# Each matching row is one execution of the effect."
    tool = min(summary.tools, key=lambda tool: tool.call_count, default=_EXAMPLE_TOOL)
    argument = _select_lookup_argument(tool)
    yield "# [[verifiers]]"
    yield '# name = "target-system"'
    yield '# type = "sql"'
    yield f"# tool = {_quote_toml_string(tool.name)}"
    yield '# url = "${DATABASE_URL}"  # Or "sqlite:///app.db".'
    yield f'# query = "select 1 from my_table where {argument} = :{argument}"'


def _select_lookup_argument(tool: UnclassifiedTool) -> str:
    """Return the argument of `tool` that is a valid SQL parameter name and most likely identifies its effect."""
    names = [name for name in tool.arguments if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)]
    return min(names, key=lambda name: (name != "idempotency_key", not name.endswith("id")), default="tool_call_id")


def _quote_toml_string(text: str) -> str:
    """Return `text` as a single-line TOML string, with non-printable characters escaped for the terminal."""
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(character if character.isprintable() else f"\\U{ord(character):08x}" for character in quoted)
