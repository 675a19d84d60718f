"""Patterns for telemetry that looks like usage or a tool call, whichever emitter wrote it.

They use only syntax that `re` and RE2 share. What matches, and no dialect reads, is a gap.
"""

_TOKEN_KINDS = "input|output|prompt|completion|total|cache|reason|think|thought|audio|image|video|usage|used|bill|count"
USAGE_KEY = (
    rf"(?i)({_TOKEN_KINDS}).*tokens?($|[^a-z]|count|usage|detail)|token.*({_TOKEN_KINDS})|(^|\.)tokens($|[._](in|out)$)"
    r"|(^|[._])(gen_?ai|llm|ai|model|observation|generation)[._].*usage|usage[._].*(search|request|second|character)"
)
"""Matches the key of an attribute that may be a billed count, or a serialized object of such counts."""
COST_KEY = r"(?i)(^|[._])(gen_?ai|\w*llm|ai|usage|tokens?|model|observation|generation|inference)[._].*(cost|price)"
"""Matches the key of an attribute that may be the cost of a model call, unlike `cart.total_cost`."""
NON_USAGE_KEY = (
    r"(?i)(^|[._])(max|min|limit|budget|remaining|window|rate|threshold|estimated?|auth|access|refresh|id|temperature)"
    r"($|[._])|[a-z]Max[A-Z]|max_?(output|completion|new)?_?tokens|time|latency|duration|per_?second|ratelimit|per_token"
)
"""Overrides the two patterns above: a setting, a timing or a credential."""
SEPARATELY_BILLED_KEY = r"(?i)audio|image|video|search|second|character"
"""Matches a usage key whose count has its own rate, even if it equals another count of the call."""
SERIALIZED_USAGE = (
    r"""(?i)(?:(?:prompt|input)_?(?:tokens?(?:_?count)?)?|total_?tokens)\\*["']?\s*[:=]\s*\\*"?([1-9]\d*)"""
)
"""Matches a count inside a usage attribute's JSON or `repr`. The group is the count."""
USAGE_IN_PAYLOAD = (
    r"""(?i)"([^"\\]+)":"(?:[^"\\]|\\.)*?(?:prompt|input)_?tokens?(?:_?count)?\\*["']?\s*[:=]\s*[1-9]"""
    r'|"([^"\\]*(?:prompt|input)_?tokens)":"?[1-9]'
)
"""Matches a token count anywhere in a span's attributes or events. One of the groups is the attribute's key."""

TOOL_ATTRIBUTE = (
    r'(?i)"((?:[^"\\]*[._])?(?:tool|function_call)(?:[._]?call)?[._]?(?:name|id|arguments|args|input))":'
    r'|"([^"\\]*(?:type|kind|operation))":"(?:\\")?(?:tool|tool[._]?(?:call|use|execution)|function_call)(?:\\")?"'
)
"""Matches an attribute that marks a tool call, in a span's attributes. One of the groups is its key."""
TOOL_SPAN_NAME = r"(?i)^((execute|run|running|call|invoke)[ _.-]?tool|tool([ _.-]?(call|use|execution))?)([ :./]|$)"
TOOL_REQUEST = r'"(tool[_-]?calls?|tool[_-]?use|function_?[cC]all|toolCallId)"'
"""Matches a tool request in a model's output that cannot be parsed."""
GENAI_ATTRIBUTE = r'"(gen_ai|\w*llm|ai|input|output|tool|mcp)\.[^"\\]*":'
NON_GENAI_ATTRIBUTE = r'"(http|url|db|rpc|messaging)\.[^"\\]*":'
