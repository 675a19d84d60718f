"""Applies the privacy rules to rows before they are stored."""

import fnmatch
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from outcomegate.collector.otlp.decode import DecodedBatch
from outcomegate.collector.otlp.resource_scopes import ResourceScope, build_resource_scope
from outcomegate.collector.redaction.allowlist import AttributeAllowlist, PreservationRule
from outcomegate.collector.redaction.email_addresses import EmailMasker
from outcomegate.collector.redaction.values import DROPPED, Dropper, Masker
from outcomegate.semconv.attributes import IDEMPOTENCY_KEY, TRIAL_ID

_IDENTIFIER_KEY_GLOBS = (
    *("outcomegate.*", "service.*", "deployment.*", "vcs.*", "telemetry.*", "event.name"),
    *("gen_ai.evaluation.name", "gen_ai.evaluation.score.*", "gen_ai.evaluator.*"),
)
_CONTENT_KEY = re.compile(
    "(?i)prompt|completion|message|content|text|input|output|result|response|arg|param|instruction|body|query|document"
    "|statement|command|explanation|summary|reasoning|thought|chunk|answer|question|request$|path$|url"
)
_LABEL_KEY = re.compile(r"(?i)(?<![a-z])(id|type|role|model|reasons?|tokens|count|length|kind|status|version)$")
_LABEL = re.compile(r"[\w.:/@+-]{0,128}", re.ASCII)
_MASKED_COLUMNS = (
    *("name", "event_name", "trace_state", "description", "severity_text", "scope_name"),
    *("trial_id", "task_id", "tool_call_id", "idempotency_key", "variant", "window", "item", "verifier", "detail"),
)
_OTHER_TEXT_COLUMNS = ("unit", "scope_version", "verifier_version", "details", "origin_details")


@dataclass(frozen=True)
class RedactionRules:
    """The policy's `[privacy]` settings. `key` is the HMAC key of redaction tokens."""

    key: bytes
    drop_content: bool
    drop_attributes: Sequence[str]
    keep_attributes: Sequence[str]
    """Neither dropped as content nor masked."""
    trial_key_attributes: Sequence[str]
    """Not dropped as content."""
    keep_arguments: Collection[str]
    idempotency_arguments: Collection[str]
    """Preserved like `keep_arguments`, except that e-mail addresses are masked."""
    mask: Sequence[str]


class Redactor:
    """Drops and masks text according to `RedactionRules`."""

    def __init__(self, rules: RedactionRules) -> None:
        self._allowlist = AttributeAllowlist()
        preserved_arguments = {*rules.keep_arguments, *rules.idempotency_arguments}
        self._dropper = Dropper(rules.key, preserved_arguments) if rules.drop_content else None
        self._email_masker = EmailMasker(rules.key, rules.keep_arguments) if rules.drop_content else None
        self._masker = Masker(rules.key, rules.mask) if rules.mask else None
        self._is_removed_key = _compile_globs(rules.drop_attributes)
        self._is_preserved_key = _compile_globs(rules.keep_attributes)
        self._is_identifier_key = _compile_globs([*_IDENTIFIER_KEY_GLOBS, *rules.trial_key_attributes])
        self._transforms: dict[str, Callable[[str], str]] = {
            **dict.fromkeys(_MASKED_COLUMNS if self._masker or self._dropper else (), self._mask_value),
            **dict.fromkeys(_OTHER_TEXT_COLUMNS if self._dropper else (), self._mask_emails),
            **dict.fromkeys(self._find_preserved_id_columns(rules), self._mask_patterns),
            **dict.fromkeys(
                ("attributes", "resource", "scope_attributes"), _wrap_json_transform(self._redact_attributes)
            ),
            **dict.fromkeys(("events", "links", "point"), _wrap_json_transform(self._redact_records)),
            "body": _wrap_json_transform(lambda body: self._mask_value(self._drop_content(body, self._allowlist.body))),
            "status_message": lambda message: self._mask_value(
                self._drop_content(message, self._allowlist.status_message)
            ),
        }

    def redact_rows(self, rows: pa.Table) -> pa.Table:
        """Return `rows`, from any raw table or export, with each text column redacted."""
        for index, name in enumerate(rows.column_names):
            if (transform := self._transforms.get(name)) and rows[name].null_count < len(rows):
                texts = pc.unique(rows[name]).drop_null()
                redacted = pa.array(map(transform, texts.to_pylist()), texts.type)
                rows = rows.set_column(index, name, redacted.take(pc.index_in(rows[name], texts)))
        return rows

    def redact_batch(self, decoded: DecodedBatch) -> DecodedBatch:
        """Return `decoded` redacted. Each `origin_id` is recomputed from the redacted resource and scope."""
        rows = self.redact_rows(decoded.rows)
        scopes_by_old_id = {scope.origin_id: self._redact_resource_scope(scope) for scope in decoded.resource_scopes}
        if scopes_by_old_id:
            new_ids = np.array([scope.origin_id for scope in scopes_by_old_id.values()], np.uint64)
            indexes = pc.index_in(rows["origin_id"], pa.array(scopes_by_old_id, pa.uint64()))
            rows = rows.set_column(rows.column_names.index("origin_id"), "origin_id", pa.array(new_ids).take(indexes))
        return DecodedBatch(rows, set(scopes_by_old_id.values()), decoded.rejected_counts)

    def mask_text(self, text: str) -> str:
        """Return `text` as it is stored when it is a name or an id."""
        return str(self._mask_value(text))

    def _find_preserved_id_columns(self, rules: RedactionRules) -> Iterator[str]:
        """Yield the evidence columns whose e-mail addresses stay unmasked, to match preserved span attributes."""
        if any(map(self._is_preserved_key, [TRIAL_ID, *rules.trial_key_attributes])):
            yield "trial_id"
        if self._is_preserved_key(IDEMPOTENCY_KEY) or set(rules.idempotency_arguments) & set(rules.keep_arguments):
            yield "idempotency_key"

    def _redact_resource_scope(self, scope: ResourceScope) -> ResourceScope:
        content = [
            transform(text) if text and (transform := self._transforms.get(name)) else text
            for name, text in list(scope._asdict().items())[1:]
        ]
        return build_resource_scope(*content)

    def _redact_records(self, value: Any) -> Any:
        """Return events, links or a metric point with their names, trace states and attributes redacted."""
        if isinstance(value, list):
            return [self._redact_records(item) for item in value]
        if not isinstance(value, dict):
            return value
        transforms = {"name": self._mask_value, "trace_state": self._mask_value} | dict.fromkeys(
            ("attributes", "filtered_attributes", "metadata"), self._redact_attributes
        )
        return {key: transforms.get(key, self._redact_records)(item) for key, item in value.items()}

    def _redact_attributes(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return dict(
            self._redact_attribute(key, value) for key, value in attributes.items() if not self._is_removed_key(key)
        )

    def _redact_attribute(self, key: str, value: Any) -> tuple[str, Any]:
        rule = self._allowlist.get_attribute_rule(key)
        if self._is_preserved_key(key):
            return key, value
        if rule and rule.is_unmaskable:
            return key, self._mask_emails(value)
        if self._dropper and not self._is_identifier_key(key):
            if rule and (rule.children or rule.is_preserved or rule.is_arguments or _is_content_key(key)):
                value = self._dropper.drop_content(value, rule)
            elif not _is_label(value, _is_content_key(key)):
                value = self._dropper.drop_content(value, rule) if rule else DROPPED
        return self._mask_value(key), self._mask_value(value, key)

    def _drop_content(self, value: Any, rule: PreservationRule) -> Any:
        return self._dropper.drop_content(value, rule) if self._dropper else value

    def _mask_value(self, value: Any, key: str = "") -> Any:
        return self._mask_emails(self._mask_patterns(value, key))

    def _mask_patterns(self, value: Any, key: str = "") -> Any:
        return self._masker.mask(value, key) if self._masker else value

    def _mask_emails(self, value: Any) -> Any:
        return self._email_masker.mask(value) if self._email_masker else value


def _is_content_key(key: str) -> bool:
    return bool(_CONTENT_KEY.search(key)) and not _LABEL_KEY.search(key)


def _is_label(value: Any, has_content_key: bool) -> bool:
    """Return whether a value that no dialect reads is safe to store: a number, or a token under a non-content key."""
    if isinstance(value, list):
        return not has_content_key and all(_is_label(item, False) for item in value)
    if isinstance(value, str):
        return not has_content_key and bool(_LABEL.fullmatch(value))
    return not isinstance(value, dict)


def _compile_globs(globs: Sequence[str]) -> Callable[[str], object]:
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)").match


def _wrap_json_transform(transform: Callable[[Any], Any]) -> Callable[[str], str]:
    return lambda text: orjson.dumps(transform(orjson.loads(text))).decode()
