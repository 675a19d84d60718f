"""Cases for the dialects of coding agents, built from their documented fields."""

import json
from dataclasses import replace

from tests.support.cases import CASE_ID, Case
from tests.support.otlp import Log, Span

EDIT = {"file_path": "a.py"}
CLAUDE_USAGE = {"input_tokens": 100, "output_tokens": 50, "cache_read_tokens": 60, "cache_creation_tokens": 30}
CLAUDE_CALL = {"input_tokens": 190, "output_tokens": 50, "cache_read_tokens": 60, "cache_write_tokens": 30}
CLAUDE_SCOPE = "com.anthropic.claude_code"
FUTURE = 10**9


def build_claude_log(event, time, trace=None, span=None, **attributes):
    log_attributes = {"event.name": event, "session.id": CASE_ID} | attributes
    return Log("", log_attributes, trace, span, time, f"claude_code.{event}", f"{CLAUDE_SCOPE}.events")


def build_claude_span(name, attributes, **fields):
    return Span(
        "t", f"claude_code.{name}", {"session.id": CASE_ID} | attributes, scope=f"{CLAUDE_SCOPE}.tracing", **fields
    )


def build_claude_request(time, *trace_and_span, **attributes):
    log_attributes = {"model": "claude-sonnet-4-5", "request_id": f"req-{time}", "duration_ms": 2000}
    return build_claude_log("api_request", time, *trace_and_span, **CLAUDE_USAGE | log_attributes | attributes)


def build_codex_log(event, time, attributes):
    log_attributes = {"event.name": f"codex.{event}", "conversation.id": CASE_ID, "model": "gpt-5-codex"} | attributes
    return Log("event otel/src/events.rs:1", log_attributes, time=time)


def build_codex_response(time):
    counts = {"input_token_count": "1000", "output_token_count": "100", "tool_token_count": "1100"}
    details = {"cached_token_count": 600, "cache_write_token_count": 0, "reasoning_token_count": 40}
    return build_codex_log("sse_event", time, {"event.kind": "response.completed"} | counts | details)


def build_gemini_log(event, time, **attributes):
    name = event if "." in event else f"gemini_cli.{event}"
    return Log("", {"event.name": name, "session.id": CASE_ID} | attributes, time=time, scope="gemini-cli")


def build_gemini_response(time):
    counts = {"input_token_count": 1000, "output_token_count": 60, "thoughts_token_count": 40}
    return build_gemini_log(
        "api_response", time, model="gemini-2.5-flash", duration_ms=2000, cached_content_token_count=600, **counts
    )


GEMINI_DUPLICATE_USAGE = {
    "gen_ai.operation.name": "generate_content",
    "gen_ai.request.model": "gemini-2.5-flash",
    "gen_ai.usage.input_tokens": 1000,
    "gen_ai.usage.output_tokens": 60,
}
GEMINI_CALL = {"input_tokens": 1000, "output_tokens": 100, "cache_read_tokens": 600, "reasoning_tokens": 40}

CODING_AGENTS = {
    "Claude Code: a session in logs": Case(
        build_claude_log("user_prompt", 0),
        build_claude_request(3, cost_usd=0.25),
        build_claude_log("api_error", 5, model="claude-sonnet-4-5", error="Overloaded"),
        build_claude_request(9, speed="fast"),
        trials=[{"trial_id": CASE_ID, "completion": "declared", "cost_covered": True}],
        llm_calls=[
            CLAUDE_CALL | {"provider": "anthropic", "cost_usd": 0.25, "duration_ms": 2000, "response_id": "req-3"},
            {"cost_source": "free"},
            {"service_tier": "fast", "cost_usd": (100 * 3 + 60 * 0.3 + 30 * 3.75 + 50 * 15) / 1e6},
        ],
    ),
    "Claude Code: a session that is not yet idle": Case(
        build_claude_request(FUTURE), trials=[{"completion": "open", "cost_covered": False}]
    ),
    "Claude Code: tools": Case(
        build_claude_log("tool_result", 1, tool_name="Read", success="true"),
        build_claude_log("tool_result", 2, tool_name="TodoWrite", success="true"),
        build_claude_log("tool_decision", 3, tool_name="Edit", tool_use_id="1", decision="accept"),
        build_claude_log(
            "tool_result", 4, tool_name="Edit", tool_use_id="1", success="false", tool_input=json.dumps(EDIT)
        ),
        build_claude_log("tool_decision", 5, tool_name="Bash", tool_use_id="2", decision="reject"),
        build_claude_log("tool_decision", 6, tool_name="Write", tool_use_id="3", decision="accept"),
        build_claude_log(
            "tool_result", 7, tool_name="mcp_tool", tool_use_id="4", error_type="Error", tool_parameters="{}"
        ),
        effects=[
            {"tool": "Edit", "arguments": EDIT, "status": "unknown"},
            {"tool": "Bash", "status": "denied"},
            {"tool": "Write", "reason": "unobserved"},
            {"tool": "mcp_tool", "status": "unknown"},
        ],
    ),
    "Claude Code: tools without ids": Case(
        build_claude_log("tool_decision", 1, tool_name="Edit", decision="accept"),
        build_claude_log("tool_result", 2, tool_name="Edit", success="true"),
        build_claude_log("tool_decision", 3, tool_name="Bash", decision="reject"),
        effects=[{"tool": "Edit", "status": "unknown"}, {"tool": "Bash", "status": "denied"}],
    ),
    "Claude Code: skills": Case(
        build_claude_log("tool_result", 1, tool_name="Skill", tool_parameters='{"skill_name": "a"}'),
        build_claude_log("skill_activated", 2, **{"skill.name": "b"}),
        build_claude_log("tool_result", 3, tool_name="Skill", skill_name="c"),
        trials=[{"skills": ["a", "b", "c"], "effects_unknown": 0}],
    ),
    "Claude Code: spans and logs of the same calls": Case(
        build_claude_span("interaction", {}, id="root", end=20),
        build_claude_span(
            "llm_request",
            CLAUDE_USAGE | {"model": "claude-sonnet-4-5", "request_id": "req-3"},
            parent="root",
            start=1,
            end=3,
        ),
        build_claude_request(3, "t", "root", cost_usd=0.25),
        build_claude_span("tool", {"tool_name": "Edit", "tool_use_id": "1"}, id="edit", parent="root", start=4, end=8),
        build_claude_span("tool.execution", {"tool_use_id": "1"}, parent="edit", start=6, end=8),
        build_claude_log("tool_decision", 5, "t", "edit", tool_name="Edit", tool_use_id="1", decision="accept"),
        build_claude_log(
            "tool_result", 8.01, "t", "root", tool_name="Edit", tool_use_id="1", success="true", duration_ms=2000
        ),
        trials=[{"completion": "declared", "llm_calls": 1, "tool_calls": 1, "effects_unknown": 1, "cost_usd": 0.25}],
    ),
    "Claude Code: a rejected call that has a span": Case(
        build_claude_span("interaction", {}, id="root", end=20),
        build_claude_span("tool", {"tool_name": "Bash", "tool_use_id": "1"}, id="a", parent="root", start=4, end=6),
        build_claude_span("tool.blocked_on_user", {"decision": "reject"}, parent="a", start=4, end=6),
        build_claude_log("tool_decision", 5, "t", "a", tool_name="Bash", tool_use_id="1", decision="reject"),
        effects=[{"tool": "Bash", "status": "denied"}],
    ),
    "Claude Code: logs under an inherited trace": Case(
        *(build_claude_request(3, "t", "outside"), build_claude_request(9, "t", "outside")),
        trials=[{"completion": "declared", "llm_calls": 2}],
    ),
    "Claude Code: known by its body under any scope": Case(
        replace(build_claude_request(3), scope="relay"), llm_calls=[CLAUDE_CALL]
    ),
    "Claude Code: equal calls at the same time": Case(
        build_claude_request(3), build_claude_request(3, request_id="another"), trials=[{"llm_calls": 2}]
    ),
    "Codex: a session in logs": Case(
        build_codex_log("user_prompt", 0, {}),
        build_codex_log("api_request", 1, {"duration_ms": "300", "error.message": "429"}),
        build_codex_log("api_request", 2, {"duration_ms": "300"}),
        build_codex_log("sse_event", 3, {"event.kind": "response.output_text.delta"}),
        build_codex_response(4),
        trials=[{"trial_id": CASE_ID, "completion": "declared", "cost_covered": True}],
        llm_calls=[GEMINI_CALL | {"model": "gpt-5-codex", "cost_source": "catalogue"}],
    ),
    "Codex: a stream that never completed": Case(
        *(build_codex_log("api_request", 1, {}), build_codex_response(2), build_codex_log("api_request", 3, {})),
        trials=[{"cost_covered": False}],
    ),
    "Codex: tools": Case(
        build_codex_log("tool_result", 1, {"tool_name": "update_plan", "call_id": "1", "success": "true"}),
        build_codex_log("tool_decision", 2, {"tool_name": "shell", "call_id": "2", "decision": "approved"}),
        build_codex_log(
            "tool_result", 3, {"tool_name": "shell", "call_id": "2", "arguments": json.dumps(EDIT), "success": "true"}
        ),
        build_codex_log("tool_decision", 4, {"tool_name": "apply_patch", "call_id": "3", "decision": "denied"}),
        build_codex_log("tool_result", 5, {"tool_name": "apply_patch", "call_id": "3", "success": "false"}),
        effects=[
            {"tool": "shell", "arguments": EDIT, "status": "unknown"},
            {"tool": "apply_patch", "status": "denied"},
        ],
    ),
    "Gemini CLI: a session in logs": Case(
        build_gemini_log("config", 0, model="gemini-2.5-flash"),
        build_gemini_log("user_prompt", 0),
        build_gemini_log("api_request", 1, model="gemini-2.5-flash"),
        build_gemini_log(
            "gen_ai.client.inference.operation.details", 1, **{"gen_ai.request.model": "gemini-2.5-flash"}
        ),
        build_gemini_response(3),
        build_gemini_log("gen_ai.client.inference.operation.details", 3, **GEMINI_DUPLICATE_USAGE),
        build_gemini_log("api_request", 4, model="gemini-2.5-flash"),
        build_gemini_log("api_error", 5, model="gemini-2.5-flash", error="quota", error_type="429"),
        trials=[{"trial_id": CASE_ID, "completion": "declared", "cost_covered": True}],
        llm_calls=[GEMINI_CALL | {"cost_source": "catalogue"}, {"cost_source": "free"}],
    ),
    "Gemini CLI: tools": Case(
        build_gemini_log("tool_call", 1, function_name="read_file", success=True),
        build_gemini_log(
            "tool_call", 2, function_name="replace", function_args=json.dumps(EDIT), success=True, decision="accept"
        ),
        build_gemini_log("tool_call", 3, function_name="run_shell_command", success=False, decision="reject"),
        effects=[{"tool": "replace", "arguments": EDIT, "status": "unknown"}, {"status": "denied"}],
    ),
    "Gemini CLI: spans": Case(
        Span("t", "agent_call", {"gen_ai.operation.name": "agent_call"}, "root", end=9, scope="gemini-cli"),
        Span(
            "t",
            "llm_call",
            GEMINI_DUPLICATE_USAGE | {"gen_ai.operation.name": "llm_call"},
            "a",
            "root",
            1,
            3,
            scope="gemini-cli",
        ),
        Log("gemini_cli.api_response", build_gemini_response(3).attributes, "t", "a", 3, scope="gemini-cli"),
        Span(
            *(
                "t",
                "tool_call",
                {"gen_ai.operation.name": "tool_call", "gen_ai.tool.name": "replace", "gen_ai.tool.call_id": "1"},
            ),
            parent="root",
            scope="gemini-cli",
        ),
        llm_calls=[GEMINI_CALL],
        effects=[{"tool": "replace", "tool_call_id": "1"}],
    ),
}
