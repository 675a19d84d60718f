"""The dialects of coding agents, which emit log records. They follow the vendors' documentation, not captured data."""

from outcomegate.semconv.dialects.conventions import DETAILS_EVENT, OPERATION
from outcomegate.semconv.dialects.rules import Dialect, RecordField, ValueRule

_FAILURE = ValueRule("success", value_map={"false": "failed"})
# Many other events have a model attribute, and would otherwise be counted as model calls.
_IGNORE_OTHER_EVENTS = ValueRule(RecordField.NAME, replacement="ignored", unless=ValueRule(OPERATION))
_CLAUDE_EVENT = r"^(?:claude_code\.)?(.+)"
_CLAUDE_ROLES = {
    **dict.fromkeys(("api_request", "api_error", "llm_request"), "model"),
    **dict.fromkeys(("tool_result", "tool"), "tool"),
    "tool_decision": "tool_request",
    "interaction": "agent",
    "user_prompt": "step",
}
_GEMINI_ROLES = {
    **dict.fromkeys(("gemini_cli.api_response", "gemini_cli.api_error"), "model"),
    "gemini_cli.tool_call": "tool",
    "gemini_cli.api_request": "request",
    "gemini_cli.user_prompt": "step",
    DETAILS_EVENT: "ignored",
}
_GEMINI_RESPONSE = ValueRule(RecordField.NAME, pattern=r"^gemini_cli\.api_response$")

DIALECTS = (
    Dialect(
        "Claude Code",
        {
            "role": [
                ValueRule(
                    "decision",
                    value_map={"reject": "denial"},
                    when=ValueRule(RecordField.NAME, pattern="tool_decision$"),
                ),
                ValueRule(RecordField.NAME, pattern=_CLAUDE_EVENT, replacement=r"\1", value_map=_CLAUDE_ROLES),
                _IGNORE_OTHER_EVENTS,
            ],
            "elapsed_ms": ["duration_ms"],
            "error": ["error", "error_type", _FAILURE],
            "provider": [ValueRule("model", replacement="anthropic")],
            "request_model": ["model"],
            "response_id": ["request_id"],
            "service_tier": [ValueRule("speed", value_map={"fast": "fast"})],
            "input_tokens": ["input_tokens"],
            "output_tokens": ["output_tokens"],
            "cache_read_tokens": ["cache_read_tokens"],
            "cache_write_tokens": ["cache_creation_tokens"],
            "input_omits_cache": ["input_tokens"],
            "reported_usd": ["cost_usd"],
            "skill": ["skill_name", "skill.name", ValueRule("tool_parameters", path="$.skill_name")],
            "tool": ["tool_name"],
            "tool_call_id": ["tool_use_id"],
            "arguments": ["tool_input", "tool_parameters"],
            "denied": [ValueRule("decision", pattern="^reject$")],
        },
        scope=r"com\.anthropic\.claude_code",
        when=ValueRule(RecordField.NAME, pattern=r"^claude_code\."),
        read_only_tools=["Read", "Glob", "Grep", "LS", "NotebookRead", "WebFetch", "WebSearch", "BashOutput", "LSP"],
        internal_tools=["Task", "Agent", "TodoWrite", "Skill", "ToolSearch", "AskUserQuestion", "*PlanMode"],
    ),
    Dialect(
        "Codex",
        {
            "role": [
                ValueRule(
                    "input_token_count",
                    replacement="model",
                    when=ValueRule("event.kind", pattern=r"^response\.completed$"),
                ),
                ValueRule("decision", value_map={"denied": "denial", "abort": "denial"}),
                ValueRule(
                    RecordField.NAME,
                    value_map={
                        "codex.tool_result": "tool",
                        "codex.tool_decision": "tool_request",
                        "codex.api_request": "request",
                        "codex.user_prompt": "step",
                    },
                ),
                _IGNORE_OTHER_EVENTS,
            ],
            "elapsed_ms": ["duration_ms"],
            "error": ["error.message", _FAILURE],
            "conversation_id": ["conversation.id"],
            "session_id": ["conversation.id"],
            "request_model": ["model"],
            "input_tokens": ["input_token_count"],
            "output_tokens": ["output_token_count"],
            "cache_read_tokens": ["cached_token_count"],
            "cache_write_tokens": ["cache_write_token_count"],
            "reasoning_tokens": ["reasoning_token_count"],
            "tool": ["tool_name"],
            "tool_call_id": ["call_id"],
            "arguments": ["arguments"],
        },
        when=ValueRule(RecordField.NAME, pattern=r"^codex\."),
        read_only_tools=["read_file", "list_dir", "grep_files", "view_image", "web_search"],
        internal_tools=["update_plan"],
    ),
    Dialect(
        "Gemini CLI",
        {
            "role": [
                ValueRule(RecordField.NAME, value_map=_GEMINI_ROLES),
                ValueRule(OPERATION, value_map={"llm_call": "model", "tool_call": "tool", "agent_call": "agent"}),
                _IGNORE_OTHER_EVENTS,
            ],
            "elapsed_ms": ["duration_ms"],
            "error": ["error_type", "error", _FAILURE],
            "request_model": ["model"],
            "input_tokens": ["input_token_count"],
            "output_tokens": ["output_token_count"],
            "cache_read_tokens": ["cached_content_token_count"],
            "reasoning_tokens": ["thoughts_token_count"],
            "output_omits_reasoning": [_GEMINI_RESPONSE],
            "authoritative": [_GEMINI_RESPONSE],
            "tool": ["function_name"],
            "tool_call_id": ["gen_ai.tool.call_id"],
            "arguments": ["function_args"],
            "denied": [ValueRule("decision", pattern="^reject$")],
        },
        scope="gemini-cli",
        when=ValueRule(RecordField.NAME, pattern=r"^gemini_cli\."),
        read_only_tools=[
            "read_file",
            "read_many_files",
            "list_directory",
            "glob",
            "search_file_content",
            "grep_search",
            "google_web_search",
            "web_fetch",
        ],
        internal_tools=["write_todos", "activate_skill"],
    ),
)
