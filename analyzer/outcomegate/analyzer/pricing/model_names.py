"""Maps the model names that providers and gateways report to catalogue entries, rejecting partial matches."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import re2
from genai_prices.data import providers
from genai_prices.data_snapshot import find_provider_by_id
from genai_prices.types import ClauseAnd, ClauseOr, ClauseRegex, MatchLogic, ModelInfo, Provider

from outcomegate.semconv.patterns import MODEL_FAMILY_AFFIXES, MODEL_REGION, MODEL_RELEASE, MODEL_VENDOR

_MAX_NAME_LENGTH = 300
_PROVIDER_ID_BY_PATTERN = {
    r"^(az\.|azure)": "azure",
    r"^gcp\.": "google",
    r"^aws\b": "aws",
    r"^x[_.]?ai\b": "x-ai",
    r"^together": "together",
    r"^fireworks": "fireworks",
    r"^(groq|deepseek|perplexity|openrouter)\b": r"\1",
}
# Client libraries report these providers for models from any vendor.
_GENERIC_PROVIDERS = {"", "openai", "litellm", "langchain"}
_UNIFORMLY_PRICED_MODELS = re.compile(r"claude|gemini|grok|gpt-\d|o\d")

_ROUTE_PREFIX = re.compile(
    r"^(litellm(_proxy)?/|(.*/)?(?<!fireworks/)models/|arn:aws[^/]*/|converse/|invoke/|responses/)"
)
_BEDROCK_PREFIX = re.compile(f"({MODEL_REGION})?{MODEL_VENDOR}(?=[a-z])")
_VERTEX_SUFFIX = re.compile(r"@(\d{8}|default|latest)$")
_VERSION_SUFFIX = re.compile(f"{MODEL_RELEASE}$")
_FINE_TUNE_SUFFIX = re.compile(r"(?<=\d{4}):.*|(?<=\d\d-\d\d)(:.*|\.ft-.*)")


class CatalogueEntry(NamedTuple):
    """A model in the catalogue, and the provider that bills it."""

    provider: Provider
    model: ModelInfo


def find_entry(provider_name: str, request_model: str, response_model: str) -> CatalogueEntry | None:
    """Return the entry for `response_model`, or None. `request_model` counts if that is empty or of its family."""
    request, response = (name.strip().lower().removesuffix("[1m]") for name in (request_model, response_model))
    if max(len(request), len(response)) > _MAX_NAME_LENGTH:
        return None
    names = [response or request]
    if request and response and _get_model_family(request) == _get_model_family(response):
        request_has_provider_prefix = "/" in request or _BEDROCK_PREFIX.match(request)
        names = [request, response] if request_has_provider_prefix else [response, request]
    for name in names:
        for provider, candidate_name in _generate_candidates(provider_name.strip().lower(), name):
            model = provider and provider.find_model(candidate_name, all_providers=providers)
            if provider and model and _is_exact_match(model, candidate_name):
                return CatalogueEntry(provider, model)
    return None


def _generate_candidates(provider_name: str, name: str) -> Iterator[tuple[Provider | None, str]]:
    """Yield each provider that may have billed the call, with its name for the model, most likely first."""
    yield _find_provider(provider_name), name
    prefix, *remainder = re.split("[/:]", name, maxsplit=1)
    if route := _ROUTE_PREFIX.match(name):
        yield from _generate_candidates(provider_name, name[route.end() :])
    elif _BEDROCK_PREFIX.match(name):
        yield _find_provider("aws"), name
    elif remainder and _find_provider(prefix):
        yield from _generate_candidates(prefix, remainder[0])
    elif provider_name.partition(".")[0] in _GENERIC_PROVIDERS or _UNIFORMLY_PRICED_MODELS.match(name):
        if _VERTEX_SUFFIX.search(name):
            yield _find_provider("google"), name
        vendors = (vendor for vendor in providers if vendor.model_match and vendor.model_match.is_match(name))
        yield next(vendors, _find_provider("openai")), name


def _find_provider(provider_name: str) -> Provider | None:
    provider_ids = (
        match.expand(provider_id)
        for pattern, provider_id in _PROVIDER_ID_BY_PATTERN.items()
        if (match := re.match(pattern, provider_name))
    )
    return find_provider_by_id(providers, next(provider_ids, provider_name))


def _is_exact_match(model: ModelInfo, name: str) -> bool:
    """Return whether `name` is `model` up to version and region. The catalogue itself also matches substrings."""
    known_names = {_strip_version(model.id.lower())}
    for clause in _flatten_clauses(model.match):
        if not isinstance(clause, ClauseRegex):
            known_names |= {_strip_version(text.lower()) for text in vars(clause).values()}
        elif re.fullmatch(clause.regex, name):
            return True
    return _strip_version(name) in known_names


def _flatten_clauses(clause: MatchLogic) -> Iterator[MatchLogic]:
    if isinstance(clause, ClauseOr | ClauseAnd):
        for operand in clause.or_ if isinstance(clause, ClauseOr) else clause.and_:
            yield from _flatten_clauses(operand)
    else:
        yield clause


def _get_model_family(name: str) -> str:
    return str(re2.sub(MODEL_FAMILY_AFFIXES, "", name)).replace(".", "-")


def _strip_version(name: str) -> str:
    name = re.sub(f"^{MODEL_REGION}", "", _FINE_TUNE_SUFFIX.sub("", name) if "ft:" in name or ".ft-" in name else name)
    while suffix := _VERSION_SUFFIX.search(name):
        name = name[: suffix.start()]
    return name.replace(".", "-")
