"""Regular expressions that both Python and the SQL models use, in syntax that is valid for both `re` and RE2."""

TIMEOUT = r"(?i)time(d.?| ?)out|deadline|cancel|abort|^(408|499|504)\b"
"""Matches the error of a call whose result the caller never received."""

MODEL_REGION = r"(us|us-gov|eu|apac|au|ca|in|jp|global|regional)\."
MODEL_VENDOR = r"(anthropic|amazon|meta|mistral|cohere|deepseek|openai|qwen)\."
_DATE = r"\d{8}|\d{4}-\d\d-\d\d|\d\d-\d\d|\d\d-\d{4}|[01]\d[0-3]\d|2\d(0[1-9]|1[0-2])"
MODEL_RELEASE = rf"([-@]({_DATE}|00\d|latest|default|preview|exp|v\d+(\.\d+)?)|:\d+k?|[-@:.])"
MODEL_FAMILY_AFFIXES = rf"^(.*/)?({MODEL_REGION})?({MODEL_VENDOR})?|{MODEL_RELEASE}+$"
"""Matches the gateway, region, vendor and version affixes of a lower-case model name. The remainder is its family."""
