"""The policy settings that determine metrics and verdicts. They contain no secrets, so a request can carry them."""

import json
from hashlib import sha256
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, PrivateAttr

from outcomegate.core.config.gate import Gate
from outcomegate.core.config.prices import PriceSettings
from outcomegate.core.config.section import Section
from outcomegate.core.config.trials import Evaluations, Tools, Trials


def _parse_service_gate(value: Any) -> Gate | bool:
    """Validate `value` outside the union, whose errors would list its member types as if they were keys."""
    if isinstance(value, bool):
        return value
    if not isinstance(value, dict | Gate):
        raise ValueError(f"{value!r} is neither a table of thresholds nor false")
    return Gate.model_validate(value)


class Service(Section):
    """`[services.NAME]`: overrides for one `service.name`."""

    trials: Trials = Trials()
    """Overrides `[trials]` for this service, key by key."""
    tools: Tools = Tools()
    """Overrides `[tools]` for this service, key by key."""
    gate: Annotated[Gate | bool, BeforeValidator(_parse_service_gate)] = True
    """Overrides `[gate]` for this service, key by key. With `false`, the service is reported but gets no verdict."""


class PolicySource(NamedTuple):
    """The file that a policy was loaded from."""

    file: str | None = None
    """An absolute path on the machine that read it. None for the default policy."""
    error: str | None = None
    """Why a server could not reload `file`. The settings are then the last valid ones."""


class AnalysisPolicy(PriceSettings):
    """The top-level policy keys that the analyzer reads."""

    trials: Trials = Trials()
    """How traces are grouped into trials."""
    tools: Tools = Tools()
    """Which tool calls are effects, and what they cost."""
    evaluations: Evaluations = Evaluations()
    """How `gen_ai.evaluation.result` events are interpreted."""
    gate: Gate = Gate()
    """The thresholds of the release gate."""
    services: dict[str, Service] = {}
    """Overrides by `service.name`. A gated service that is listed here and has no trial in the window is inconclusive.
    """
    effect_verifiers: dict[str, list[str]] = {}
    """The tools that each named verifier checks; entries of `[[verifiers]]` are added automatically. Listing such a
    verifier in `gate.require_verifiers` requires it for those tools' effects, not for outcomes.
    """

    _source: PolicySource = PrivateAttr(PolicySource())

    @property
    def source(self) -> PolicySource:
        """The file of this policy. Copies preserve it; it is not serialized."""
        return self._source

    def with_source(self, source: PolicySource) -> Self:
        """Return a copy of this policy with `source`."""
        policy = self.model_copy()
        policy._source = source
        return policy

    def resolve_for_service(self, name: str | None) -> AnalysisPolicy:
        """Return the policy with the overrides of the service `name` applied, key by key."""
        service = self.services.get(name) if name else None
        if service is None:
            return self
        sections: dict[str, Section] = {
            "trials": _merge_overrides(self.trials, service.trials),
            "tools": _merge_overrides(self.tools, service.tools),
            "gate": _merge_overrides(self.gate, service.gate) if isinstance(service.gate, Gate) else self.gate,
        }
        return self.model_copy(update=sections)

    def compute_hash(self) -> str:
        """Return a hash of the settings that ignores the file's layout and explicitly written defaults."""
        settings = {
            "general": self.model_dump(mode="json", exclude={"services"}, exclude_defaults=True),
            "services": {
                name: [
                    self.is_gated(name),
                    self.resolve_for_service(name).model_dump(
                        mode="json", include=set(Service.model_fields), exclude_defaults=True
                    ),
                ]
                for name in self.services
            },
        }
        return sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]

    def is_gated(self, service: str | None) -> bool:
        """Return whether `service` gets a verdict, which it does unless it has `gate = false`."""
        return service not in self.services or self.services[service].gate is not False


def _merge_overrides[SectionType: (Trials, Tools, Gate)](defaults: SectionType, overrides: SectionType) -> SectionType:
    return defaults.model_copy(update={key: getattr(overrides, key) for key in overrides.model_fields_set})
