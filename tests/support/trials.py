"""Builds trials from one code each: (v)erified, (f)ailed, (u)navailable, (m)issing, (w)aiting, (a)bandoned, (o)pen."""

from tests.support.otlp import build_agent_span, build_chat_span, build_tool_span

_STATUSES = {"v": "verified", "f": "failed", "u": "unavailable"}
_COMPLETIONS = {"w": "waiting", "a": "abandoned"}


class TrialBuilder:
    """Collects spans and evidence. A trial's id is its variant and a number from 1."""

    def __init__(self):
        self.spans, self.evidence = [], []
        self._trial_counts = {}

    def add_trials(
        self,
        variant,
        outcome_codes,
        *,
        tasks=None,
        cents=10,
        calls=1,
        model="example-model",
        start=0,
        interval=1,
        resource=None,
    ):
        """Add a trial for each of `outcome_codes`, `interval` seconds apart, and return this builder.

        `tasks` has a task id for each trial. Each trial costs `cents` at the custom price, divided among its `calls`.
        """
        resource = {"service.name": "shop", "service.version": variant} | (resource or {})
        for index, code in enumerate(outcome_codes):
            self._trial_counts[variant] = self._trial_counts.get(variant, 0) + 1
            trial_id, start_time = f"{variant}-{self._trial_counts[variant]}", start + index * interval
            ids = {"outcomegate.trial.id": trial_id, "outcomegate.task.id": tasks and str(tasks[index])}
            if code != "o":
                completion = {"outcomegate.completion": _COMPLETIONS.get(code)}
                self.spans.append(build_agent_span(trial_id, ids | completion, start=start_time, resource=resource))
            tokens = round(cents * 5000 / calls) - 400
            self.spans += [
                build_chat_span(trial_id, tokens, 100, model, ids, start=start_time + 2 * call, resource=resource)
                for call in range(calls)
            ]
            if code in _STATUSES:
                self.add_evidence(trial_id, status=_STATUSES[code], verifier="ledger")
        return self

    def add_evidence(self, trial_id, **record):
        """Add the evidence `record` for `trial_id`."""
        self.evidence.append({"trial_id": trial_id} | record)

    def add_effect(self, trial_id, status=None, **record):
        """Add a tool call to `trial_id`, with effect evidence if `status` is set."""
        call_id = f"call-{len(self.spans)}"
        self.spans.append(build_tool_span(trial_id, "refund", {"order": call_id}, call_id))
        if status:
            self.add_evidence(trial_id, kind="effect", tool_call_id=call_id, status=status, **record)

    def write_to(self, store):
        """Send the spans and evidence to `store`, and return it."""
        store.send_records(*self.spans)
        store.add_evidence(*self.evidence)
        return store
