"""Resolving model names to catalogue entries."""

import pytest

from outcomegate.analyzer.pricing.model_names import find_entry

BEDROCK_HAIKU = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
REGIONAL_HAIKU = "aws/regional.anthropic.claude-haiku-4-5-20251001-v1:0"


def find_entry_id(provider, request, response=""):
    entry = find_entry(provider, request, response)
    return entry and f"{entry.provider.id}/{entry.model.id}"


@pytest.mark.parametrize(
    ("provider", "model", "entry"),
    [
        ("openai", "gpt-4o-mini", "openai/gpt-4o-mini"),
        ("OpenAI", "GPT-4o-2024-08-06", "openai/gpt-4o"),
        ("openai.responses", "gpt-5-mini-20250807", "openai/gpt-5-mini"),
        ("openai", "ft:gpt-4o-mini-2024-07-18:acme::9sKd", "openai/ft:gpt-4o-mini"),
        ("openai", "text-embedding-3-small", "openai/text-embedding-3-small"),
        ("anthropic", "claude-sonnet-4-5-20250929", "anthropic/claude-sonnet-4-5"),
        ("anthropic", "claude-3-5-sonnet-latest", "anthropic/claude-3-5-sonnet"),
        ("anthropic", "claude-opus-4-6[1m]", "anthropic/claude-opus-4-6"),
        ("aws.bedrock", BEDROCK_HAIKU, REGIONAL_HAIKU),
        ("anthropic", BEDROCK_HAIKU, REGIONAL_HAIKU),
        ("", BEDROCK_HAIKU, REGIONAL_HAIKU),
        ("", f"bedrock/converse/{BEDROCK_HAIKU}", REGIONAL_HAIKU),
        ("aws.bedrock", f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/{BEDROCK_HAIKU}", REGIONAL_HAIKU),
        ("", BEDROCK_HAIKU.replace("us.", "global."), REGIONAL_HAIKU.replace("regional", "global")),
        ("aws.bedrock", "us.amazon.nova-pro-v1:0", "aws/amazon.nova-pro-v1:0"),
        ("gcp.vertex_ai", "claude-haiku-4-5@20251001", "google/claude-haiku-4-5"),
        ("", "claude-haiku-4-5@20251001", "google/claude-haiku-4-5"),
        ("", "vertex_ai/claude-3-5-sonnet-v2@20241022", "google/claude-3-5-sonnet"),
        ("gcp.gen_ai", "models/gemini-2.5-flash", "google/gemini-2.5-flash"),
        ("gcp.gemini", "gemini-2.5-pro-preview-05-06", "google/gemini-2.5-pro"),
        ("", "projects/p/locations/global/publishers/google/models/gemini-2.0-flash-001", "google/gemini-2.0-flash"),
        ("azure.ai.openai", "gpt-4o", "azure/gpt-4o"),
        ("azure.ai.inference", "Phi-4", "azure/phi-4"),
        ("x_ai", "grok-4.3", "x-ai/grok-4.3"),
        ("mistral_ai", "magistral-medium-2509", "mistral/magistral-medium"),
        ("moonshot_ai", "kimi-k2.5", "moonshotai/kimi-k2.5"),
        ("openai", "claude-sonnet-4-5", "anthropic/claude-sonnet-4-5"),
        ("openai", "deepseek-chat", "deepseek/deepseek-chat"),
        ("openai", "openai/gpt-4o", "openai/gpt-4o"),
        ("", "openai:gpt-4o", "openai/gpt-4o"),
        ("litellm", "litellm_proxy/anthropic/claude-sonnet-4.5", "anthropic/claude-sonnet-4-5"),
        ("", "openrouter/anthropic/claude-sonnet-4.5", "openrouter/anthropic/claude-sonnet-4.5"),
        ("groq", "openai/gpt-oss-120b", "groq/openai/gpt-oss-120b"),
        ("example-gateway", "gpt-4o", "openai/gpt-4o"),
    ],
)
def test_find_entry_resolves_provider_specific_name(provider, model, entry):
    assert find_entry_id(provider, model) == entry


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("", ""),
        ("openai", "my-new-model"),
        ("openai", "gpt-4o-ultra"),
        ("openai", "gpt-5-nano-pro"),
        ("openai", "content-moderation-agent"),
        ("anthropic", "claude-sonnet-4-5-imaginary"),
        ("anthropic", "claude-sonnet-4-50"),
        ("anthropic", "claude-opus-4-10"),
        ("anthropic", "claude-2000"),
        ("gcp.vertex_ai", "not-claude-3-haiku"),
        ("gcp.gemini", "gemini-2.5-pro-max"),
        ("aws.bedrock", "us.amazon.nova-pro-max-v1:0"),
        ("deepseek", "deepseek-r1-distill-llama-8b"),
        ("openai", "acme/gpt-4o"),
        ("ollama", "deepseek-r1"),
        ("", "ollama/gpt-oss:20b"),
        ("openai", "openai/" * 1000),
    ],
)
def test_find_entry_returns_none_for_similar_name_or_private_host(provider, model):
    assert find_entry_id(provider, model) is None


@pytest.mark.parametrize(
    ("request_model", "response_model", "entry"),
    [
        ("gpt-4o", "gpt-4o-mini-2024-07-18", "openai/gpt-4o-mini"),
        ("my-deployment", "gpt-4o-2024-08-06", "openai/gpt-4o"),
        ("gpt-5-mini", "gpt-5-mini-2031-01-01", "openai/gpt-5-mini"),
        (BEDROCK_HAIKU, "claude-haiku-4-5-20251001", REGIONAL_HAIKU),
        ("gpt-4o", "routed-elsewhere", None),
        ("gpt-4o-mini", "mini", None),
    ],
)
def test_find_entry_prefers_response_model(request_model, response_model, entry):
    assert find_entry_id("openai", request_model, response_model) == entry
