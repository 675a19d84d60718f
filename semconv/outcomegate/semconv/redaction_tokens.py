"""The syntax of the tokens that replace redacted values."""

REDACTION_TOKEN_PATTERN = r"\[(?:masked|dropped)(?::[a-p]{16})?\]"
