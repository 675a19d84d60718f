"""Computes the expected metrics of a dataset from the documented rules, in Python and without its telemetry."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from statistics import fmean

from tests.support.datasets.generator import ModelCall, ToolCall
from tests.support.otlp import derive_span_id, derive_trace_id

POLICY = """
trials.key = ["job.id"]
tools = { read_only = ["look*"], effect = ["refund", "email"], cost_usd = { email = 0.01 } }
prices = [
    { model = "custom", input = 2.0, output = 8.0 },
    { model = "custom-cached", input = 3.0, output = 15.0, cache_read = 0.3, cache_write = 3.75 },
]
"""
POLICY_RATES = {"custom": (2, 2, 2, 8), "custom-cached": (3, 0.3, 3.75, 15)}
CATALOGUE_RATES = {"gpt-4o-mini": (0.15, 0.075, 0.15, 0.6)}
STATUSES_BY_SEVERITY = ["advanced", "denied", "verified", "waiting", "stalled", "failed"]


@dataclass
class Effect:
    """The attempts of one effect, and the evidence records that match it."""

    trial_id: str
    calls: list[ToolCall]
    records: list[dict] = field(default_factory=list)

    def compute_status(self):
        """Return the expected `effects.status`."""
        statuses = {record["status"] for record in select_effective_records(self.records)}
        if self.calls[0].status == "denied" or statuses == {"denied"}:
            return "denied"
        return {"verified": "verified", "failed": "failed"}.get(combine_statuses(statuses), "unknown")

    def get_match_count(self):
        """Return the highest `count` among the effective records."""
        return max(record["count"] or 1 for record in select_effective_records(self.records))


class Oracle:
    """The expected `trials`, `effects` and `unmatched` evidence of `dataset`."""

    def __init__(self, dataset, required_verifiers=()):
        self._required = set(required_verifiers)
        self._records = defaultdict(list)
        self.effects = {trial.id: group_effects(trial) for trial in dataset.trials}
        self.unmatched = [record for record in dataset.evidence if not self._match_record(dataset, record)]
        self.trials = {trial.id: self._compute_traced_trial(trial) for trial in dataset.trials}
        self.trials |= {
            name: self._compute_evidence_only_trial(dataset, name) for name in self._records.keys() - self.trials.keys()
        }

    def _match_record(self, dataset, record):
        """Attach `record` to its trial or effects, and return whether it matched any."""
        if record.get("kind") == "effect":
            matches = [
                effect
                for name in ([record["trial_id"]] if "trial_id" in record else self.effects)
                for effect in self.effects[name]
                if any(references_call(record, call) for call in effect.calls)
            ]
            if "idempotency_key" not in record and "trial_id" not in record:
                trials_with_call = [
                    trial
                    for trial in dataset.trials
                    if any(references_call(record, call) for call in trial.get_calls(ToolCall))
                ]
                matches = matches if len(trials_with_call) == 1 else []
            if len({effect.calls[0].tool for effect in matches if effect.calls[0].status != "denied"}) > 1:
                matches = []
            if record["status"] == "verified":
                matches = [effect for effect in matches if effect.calls[0].status != "denied"]
            for effect in matches:
                effect.records.append(record)
            return bool(matches)
        name = record.get("trial_id") or next(
            trial.id
            for trial in dataset.trials
            for run in trial.runs
            if derive_trace_id(run.trace) == record["trace_id"]
        )
        is_trial = name in self.effects or any(
            "variant" in other for other in dataset.evidence if other.get("trial_id") == name
        )
        if is_trial:
            self._records[name].append(record)
        return is_trial

    def _compute_traced_trial(self, trial):
        columns = {"service": trial.service, "variant": trial.variant, "task_id": trial.task}
        return columns | self._compute_trial_metrics(
            trial.id, compute_completion(trial), trial.get_calls(ModelCall), trial.get_calls(ToolCall)
        )

    def _compute_evidence_only_trial(self, dataset, name):
        (reported,) = [record for record in self._records[name] if "variant" in record]
        services = {trial.service for trial in dataset.trials if trial.variant == reported["variant"]}
        columns = {"service": services.pop() if len(services) == 1 else None, "variant": reported["variant"]}
        return (
            columns
            | {"task_id": None}
            | self._compute_trial_metrics(name, reported["completion"] or "declared", [], [])
        )

    def _compute_trial_metrics(self, name, completion, model_calls, tool_calls):
        def get_effective_records(kind):
            return select_effective_records(
                [record for record in self._records[name] if record.get("kind", "outcome") == kind]
            )

        verdicts = [record["status"] for record in get_effective_records("outcome")]
        missing_verifiers = self._required - {record["verifier"] for record in get_effective_records("outcome")}
        scores = [record["score"] for record in get_effective_records("quality") if record["score"] is not None]
        windows = Counter(record["status"] for record in get_effective_records("progress"))
        effects = self.effects.get(name, [])
        statuses = Counter(effect.compute_status() for effect in effects)
        usages = [call.usage for call in model_calls if call.usage]
        return {
            "completion": completion,
            "outcome": combine_statuses(verdicts + ["unavailable"] * len(missing_verifiers)) if verdicts else "missing",
            "quality": fmean(scores) if scores else None,
            **{f"windows_{status}": windows[status] for status in ("advanced", "stalled", "waiting", "stale")},
            **{f"effects_{status}": statuses[status] for status in ("verified", "failed", "unknown", "denied")},
            "effects_duplicate": count_duplicates(effects),
            "llm_calls": len(model_calls),
            "tool_calls": sum(call.status != "unobserved" for call in tool_calls),
            "input_tokens": sum_known(
                [usage.uncached_input + usage.cache_read + usage.cache_write for usage in usages]
            ),
            "output_tokens": sum_known([usage.output for usage in usages]),
            "cache_read_tokens": sum_known([usage.cache_read for usage in usages]),
            "cache_write_tokens": sum_known([usage.cache_write for usage in usages]),
            **compute_cost_columns(
                completion,
                model_calls,
                tool_calls,
                {record["item"]: record["amount_usd"] for record in get_effective_records("cost")},
            ),
        }

    def compute_report_metrics(self):
        """Return the expected metrics by (service, variant)."""
        rows = defaultdict(list)
        for trial in self.trials.values():
            rows[trial["service"], trial["variant"]].append(trial)
        return {row: compute_variant_metrics(trials) for row, trials in rows.items()}


def compute_completion(trial):
    """Return the expected `completion` of `trial`."""
    last = trial.runs[-1]
    reported = [run.end_state for run in trial.runs if run.end_state in ("declared", "waiting", "abandoned")]
    if last.end_state == "waiting":
        return "abandoned" if last.deadline == "past" else "waiting"
    if reported and reported[-1] != "waiting":
        return reported[-1]
    return {"ok": "declared", "error": "abandoned", "interrupt": "waiting", "unfinished": "open"}[last.end_state]


def select_effective_records(records):
    """Return the latest of `records` for each verifier, window and item. One with a value supersedes one without."""

    def get_precedence_key(record):
        status, score = record.get("status"), record.get("score")
        has_value = status in STATUSES_BY_SEVERITY or score is not None or "amount_usd" in record
        severity = (
            STATUSES_BY_SEVERITY.index(status)
            if status in STATUSES_BY_SEVERITY
            else record.get("amount_usd", -(score or 0))
        )
        return has_value, record["observed_at"], severity, record.get("count") or 0

    ranked = sorted(records, key=get_precedence_key)
    return list({(record["verifier"], record.get("window"), record.get("item")): record for record in ranked}.values())


def combine_statuses(statuses):
    """Return the most severe of `statuses`, or None if there is none."""
    return next((status for status in ("failed", "unavailable", "verified") if status in statuses), None)


def group_effects(trial):
    """Return the effects of `trial`: its tool calls, grouped by tool and idempotency key."""
    calls = defaultdict(list)
    for call in trial.get_calls(ToolCall):
        if call.tool != "lookup":
            calls[call.tool, call.key or call.id, call.status == "denied"].append(call)
    return [Effect(trial.id, attempts) for attempts in calls.values()]


def references_call(record, call):
    """Return whether the evidence `record` has one of the ids of `call`."""
    return (
        record.get("tool_call_id") == call.call_id
        or record.get("idempotency_key", "") == call.key
        or ("span_id" in record and record["span_id"] in (derive_span_id(call.id), derive_span_id(f"{call.id} server")))
    )


def count_duplicates(effects):
    """Return the number of duplicates among the verified `effects`."""
    match_counts_by_call = defaultdict(list)
    for effect in effects:
        if effect.compute_status() == "verified":
            call = effect.calls[0]
            match_counts_by_call[call.tool, json.dumps(call.arguments or call.id, sort_keys=True)].append(
                effect.get_match_count()
            )
    # Where each of n equal effects was counted n times, each check matched the same n rows.
    return sum(
        (len(match_counts) if set(match_counts) == {len(match_counts)} else sum(match_counts)) - 1
        for match_counts in match_counts_by_call.values()
    )


def compute_call_cost(call):
    """Return the cost of the model call `call` in USD, or None if it is unpriced."""

    def apply_rates(rates):
        counts = (call.usage.uncached_input, call.usage.cache_read, call.usage.cache_write, call.usage.output)
        return sum(count * rate for count, rate in zip(counts, rates, strict=True)) / 1e6

    if not call.usage:
        return 0 if call.error and call.error != "Timeout" else None
    if call.model in POLICY_RATES:
        return apply_rates(POLICY_RATES[call.model])
    return call.reported_usd or (apply_rates(CATALOGUE_RATES[call.model]) if call.model in CATALOGUE_RATES else None)


def compute_cost_columns(completion, model_calls, tool_calls, reported_costs):
    """Return the expected cost columns of a trial. `reported_costs` has the amounts from evidence, by item."""
    prices = [] if "model" in reported_costs else [compute_call_cost(call) for call in model_calls]
    estimates = [*prices, *(0.01 for call in tool_calls if call.tool == "email" and call.status != "denied")]
    cost = sum_known([*estimates, *reported_costs.values()])
    return {
        "cost_usd": cost,
        "estimated_usd": None if cost is None else sum_known(estimates) or 0,
        "unpriced_calls": prices.count(None),
        "cost_covered": "model" in reported_costs or (completion != "open" and bool(prices) and None not in prices),
    }


def sum_known(amounts):
    """Return the sum of the `amounts` that are not None, or None if there is none."""
    known_amounts = [amount for amount in amounts if amount is not None]
    return sum(known_amounts) if known_amounts else None


def compute_ratio(numerator, denominator):
    """Return `numerator` / `denominator`, or None if `denominator` is zero."""
    return numerator / denominator if denominator else None


def compute_variant_metrics(trials):
    """Return the expected metrics of `trials`, by their attribute path in a report row."""

    def sum_column(column, selected_trials=trials):
        return sum_known([trial[column] for trial in selected_trials])

    completions, outcomes = (Counter(trial[column] for trial in trials) for column in ("completion", "outcome"))
    declared = Counter(trial["outcome"] for trial in trials if trial["completion"] == "declared")
    effects = {name: sum_column(f"effects_{name}") for name in ("verified", "failed", "unknown", "denied", "duplicate")}
    active = sum_column("windows_advanced") + sum_column("windows_stalled")
    eligible = [trial for trial in trials if trial["completion"] != "waiting"]
    grades = [trial["quality"] for trial in eligible if trial["quality"] is not None]
    covered = [trial for trial in trials if trial["cost_covered"]]
    return {
        "trials": len(trials),
        **{f"completions.{name}": completions[name] for name in ("declared", "waiting", "abandoned", "open")},
        "completions.false": declared["failed"],
        "completions.unverified": declared["unavailable"] + declared["missing"],
        **{f"outcomes.{name}": outcomes[name] for name in ("verified", "failed", "unavailable", "missing")},
        "false_success_rate": compute_ratio(declared["failed"], declared.total()),
        **{f"effects.{name}": count for name, count in effects.items()},
        "effects.integrity": compute_ratio(
            effects["verified"], effects["verified"] + effects["failed"] + effects["unknown"]
        ),
        "progress.advanced": sum_column("windows_advanced"),
        "progress.active": active,
        "progress.rate": compute_ratio(sum_column("windows_advanced"), active),
        "quality.mean": compute_ratio(sum(grades), len(grades)),
        "quality.graded": len(grades),
        "quality.eligible": len(eligible),
        "cost.total_usd": sum_column("cost_usd"),
        "cost.estimated_usd": sum_column("estimated_usd"),
        "cost.covered_trials": len(covered),
        "cost.unpriced_calls": sum_column("unpriced_calls"),
        "cost.per_run_usd": compute_ratio(sum_column("cost_usd", covered), len(covered)),
        "cost.per_verified_outcome_usd": compute_ratio(
            sum_column("cost_usd", covered), sum(trial["outcome"] == "verified" for trial in covered)
        ),
    }
