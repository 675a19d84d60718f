"""Generates seeded random trials and the evidence about them. Times are in seconds."""

from dataclasses import dataclass, field
from datetime import timedelta
from random import Random

from tests.support.otlp import EPOCH, derive_span_id, derive_trace_id


@dataclass
class Usage:
    """The token counts of a model call."""

    uncached_input: int
    cache_read: int
    cache_write: int
    output: int


@dataclass
class ModelCall:
    """One request to a model."""

    id: str
    model: str
    usage: Usage | None
    reported_usd: float | None = None
    error: str | None = None
    duplicate_location: str | None = None
    """Where a second instrumentation records the call: child, sibling, log or other trace."""


@dataclass
class ToolCall:
    """One attempt of a tool call."""

    id: str
    tool: str
    call_id: str
    arguments: dict | None
    key: str | None
    status: str
    """ok, error, denied or unobserved."""
    uses_mcp: bool


@dataclass
class Run:
    """One trace of a trial."""

    trace: str
    start: int
    calls: list[ModelCall | ToolCall]
    end_state: str
    """ok, error, unfinished, interrupt, or a completion that the agent reports."""
    deadline: str | None
    """past or future."""


@dataclass
class Trial:
    """The ground truth of one trial."""

    id: str
    id_source: str
    """span, resource, key or trace."""
    service: str
    variant: str
    task: str | None
    conversation: str | None
    runs: list[Run]

    def get_calls(self, kind):
        """Return the calls of the class `kind` in all runs."""
        return [call for run in self.runs for call in run.calls if isinstance(call, kind)]


@dataclass
class Dataset:
    """Trials and their evidence records."""

    trials: list[Trial] = field(default_factory=list)
    evidence: list[dict] = field(default_factory=list)


def generate_dataset(seed, trial_count):
    """Return `trial_count` trials with spans, a tenth as many with only evidence, and their evidence, for `seed`."""
    random, dataset = Random(seed), Dataset()
    for index in range(trial_count):
        trial = _generate_trial(random, f"t{index}", dataset.trials[-1] if index else None)
        dataset.trials.append(trial)
        dataset.evidence += _generate_trial_evidence(
            random, lambda trial=trial: _generate_trial_reference(random, trial)
        )
        for call in trial.get_calls(ToolCall):
            if call.tool != "lookup":
                dataset.evidence += _generate_effect_evidence(random, trial, call)
    for index in range(trial_count // 10):
        reference = {"trial_id": f"no-spans-{index}"}
        completion = random.choice([None, "abandoned", "waiting"])
        reported = {"variant": random.choice(["v1", "v2", "v3"]), "completion": completion, "status": "verified"}
        dataset.evidence += [
            _generate_verifier_fields(random) | reference | reported,
            *_generate_trial_evidence(random, reference.copy),
        ]
        dataset.evidence.append(
            _generate_verifier_fields(random) | {"trial_id": f"unmatched-{index}", "status": "verified"}
        )
    return dataset


def _generate_trial(random, name, previous):
    id_source = random.choice(["span", "resource", "key", "trace", "trace"])
    service, variant = random.choice([("shop", "v1"), ("shop", "v2"), ("desk", "v2")])
    start, conversation = random.randrange(2000), random.choice([None, name])
    if previous and previous.runs[-1].end_state in ("ok", "error", "declared") and random.random() < 0.3:
        start, conversation = previous.runs[-1].start + 200, previous.conversation
    end_states = ["ok"] * 4 + ["error", "unfinished", "interrupt", "declared", "waiting", "abandoned"]
    earlier_end_states = random.choices(
        ["interrupt", "waiting"] if id_source == "trace" else end_states, k=random.choice([0, 0, 1, 2])
    )
    if earlier_end_states and id_source == "trace":
        conversation = conversation or name
    runs = [
        Run(
            f"{name}.{index}",
            start + 200 * index,
            _generate_calls(random, f"{name}.{index}", name),
            end_state,
            random.choice([None, "past", "future"]) if end_state == "waiting" else None,
        )
        for index, end_state in enumerate([*earlier_end_states, random.choice(end_states)])
    ]
    trial_id = derive_trace_id(runs[0].trace) if id_source == "trace" else name
    trial = Trial(trial_id, id_source, service, variant, random.choice([None, "a", "b", "c"]), conversation, runs)
    if id_source != "trace" and (calls := trial.get_calls(ToolCall)) and random.random() < 0.2:
        calls[0].call_id = "reused-id"
    return trial


def _generate_calls(random, trace, trial):
    calls = [
        _generate_model_call(random, f"{trace}.{index}")
        if random.random() < 0.5
        else _generate_tool_call(random, f"{trace}.{index}", trial)
        for index in range(random.randint(1, 7))
    ]
    if any(isinstance(call, ToolCall) and call.status == "unobserved" for call in calls):
        requesting_call, final_call = (
            ModelCall(f"{trace}.{name}", "custom", Usage(9, 0, 0, 9)) for name in ("request", "final")
        )
        return [requesting_call, *calls, final_call]
    return calls


def _generate_model_call(random, name):
    model = random.choices(["custom", "custom-cached", "gpt-4o-mini", "unpriced-model"], [6, 6, 4, 1])[0]
    if random.random() < 0.08:
        return ModelCall(name, model, None, error=random.choice([None, "RateLimitError", "RateLimitError", "Timeout"]))
    cache_read, cache_write = (random.choice([0, random.randrange(9000)]) for _ in range(2))
    return ModelCall(
        name,
        model,
        Usage(random.randint(1, 9000), cache_read, cache_write, random.randint(1, 900)),
        reported_usd=random.choice([None, None, None, 0.0, 0.0125]),
        duplicate_location=random.choice([None, None, None, "child", "sibling", "log", "other trace"]),
    )


def _generate_tool_call(random, name, trial):
    status = random.choices(["ok", "error", "denied", "unobserved"], [8, 2, 1, 1])[0]
    key = random.choices([None, f"{trial}-key-1", f"{trial}-key-2", "shared-key"], [20, 10, 10, 1])[0]
    # Seeding by the key gives every retry the same arguments.
    arguments_random = Random(key) if key else random
    arguments = arguments_random.choice([{"order": 1, "note": "x"}, {"note": "x", "order": 1}, {"order": 2}, None])
    return ToolCall(
        name,
        random.choice(["lookup", "refund", "refund", "refund", "email", "unlisted"]),
        f"call-{name}",
        arguments,
        key if arguments or status != "unobserved" else None,
        status,
        uses_mcp=status == "ok" and random.random() < 0.2,
    )


def _generate_trial_reference(random, trial):
    return random.choice([{"trial_id": trial.id}, {"trace_id": derive_trace_id(random.choice(trial.runs).trace)}])


def _generate_verifier_fields(random, verifiers=("ledger", "audit")):
    return {"verifier": random.choice(verifiers), "observed_at": EPOCH + timedelta(days=random.randint(1, 3))}


def _generate_status(random):
    return random.choices(["verified", "failed", "unavailable"], [6, 1, 1])[0]


def _generate_trial_evidence(random, generate_reference):
    def generate_records(max_count, generate_fields):
        return [generate_reference() | generate_fields() for _ in range(random.randint(0, max_count))]

    def generate_progress():
        status = random.choice(["advanced", "advanced", "stalled", "waiting", "stale"])
        return _generate_verifier_fields(random, ["probe"]) | {
            "kind": "progress",
            "window": random.choice("123"),
            "status": status,
        }

    def generate_cost():
        item = random.choice(["model", "sandbox", "search"])
        return _generate_verifier_fields(random, ["billing"]) | {
            "kind": "cost",
            "item": item,
            "amount_usd": random.randrange(40) / 8,
        }

    return [
        *generate_records(3, lambda: _generate_verifier_fields(random) | {"status": _generate_status(random)}),
        *generate_records(
            3,
            lambda: (
                _generate_verifier_fields(random) | {"kind": "quality", "score": random.choice([None, 0, 0.25, 0.7, 1])}
            ),
        ),
        *generate_records(4, generate_progress),
        *generate_records(random.choice([0, 0, 3]), generate_cost),
    ]


def _generate_effect_evidence(random, trial, call):
    identifiers = [{"tool_call_id": call.call_id}]
    identifiers += [{"idempotency_key": call.key}] if call.key else []
    identifiers += [{"span_id": derive_span_id(call.id)}] if call.status != "unobserved" else []
    identifiers += [{"span_id": derive_span_id(f"{call.id} server")}] if call.uses_mcp else []
    records = []
    for _ in range(random.choice([0, 1, 1, 1, 2])):
        status = _generate_status(random)
        count = random.choice([None, None, 1, 2, 3]) if status == "verified" else None
        reference = random.choice([{}, {"trial_id": trial.id}])
        records.append(
            _generate_verifier_fields(random)
            | reference
            | random.choice(identifiers)
            | {"status": status, "count": count}
        )
    if not records and not call.key and random.random() < 0.2:
        records.append(
            _generate_verifier_fields(random, ["approvals"])
            | {"trial_id": trial.id, "status": "denied"}
            | identifiers[0]
        )
    return [record | {"kind": "effect"} for record in records]
