"""The rules for a trial's identity, completion and evaluation events, and the workload views."""

import json

import pytest

from tests.support.cases import CASE_ID, Case, assert_case, run_cases
from tests.support.harness import CUSTOM_PRICE_POLICY
from tests.support.otlp import Log, Span, build_agent_span, build_chat_span, build_tool_span

POLICY = f"""
trials.key = ["job.id", "ticket.id"]
evaluations.outcome = ["ledger"]
{CUSTOM_PRICE_POLICY}
"""
TRIAL_ID, COMPLETION, DEADLINE = "outcomegate.trial.id", "outcomegate.completion", "outcomegate.wait.deadline"
CONVERSATION = {"gen_ai.conversation.id": CASE_ID}
WAITING = {COMPLETION: "waiting"}
EVALUATION_EVENT = "gen_ai.evaluation.result"
CALL = f"call-{CASE_ID}"
REFUND_CALL = {"type": "tool_call", "id": CALL, "name": "refund", "arguments": {"order": "A-1"}}
TOOL_REQUEST = {"gen_ai.output.messages": json.dumps([{"parts": [REFUND_CALL]}])}


def expect_completions(*completions):
    return [{"completion": completion} for completion in completions]


def build_interrupt_span(trace, **fields):
    events = [("exception", {"exception.type": "langgraph.errors.GraphInterrupt"})]
    return Span(trace, "approve", error="", events=events, **{"parent": "root", "start": 9} | fields)


def build_evaluation_log(name, value=None, label=None, extra_attributes=None, **fields):
    fields_by_suffix = {"name": name, "score.value": value, "score.label": label}
    attributes = {f"gen_ai.evaluation.{key}": field_value for key, field_value in fields_by_suffix.items()} | (
        extra_attributes or {}
    )
    return Log(EVALUATION_EVENT, attributes, **{"trace": "t", "span": "root", "time": 70} | fields)


IDENTITY_CASES = {
    "a trace without GenAI spans is not a trial": Case(Span("t", "GET /health"), trials=[]),
    "a variant on only the resource does not create a trial": Case(
        Span("t", resource={"outcomegate.variant": "a"}), trials=[]
    ),
    "an outcomegate attribute creates a trial": Case(Span("t", attributes={"outcomegate.variant": "a"}), trials=[{}]),
    "a value that starts with outcomegate does not create a trial": Case(
        Span("t", attributes={"code.namespace": "outcomegate.sdk"}), trials=[]
    ),
    "version and environment may be span attributes": Case(
        build_agent_span("t", {"service.version": 9, "deployment.environment.name": "staging"}),
        trials=[{"variant": "9", "environment": "staging"}],
    ),
    "an inner agent does not set the service": Case(
        build_agent_span("t"),
        build_agent_span("t", {"service.name": "inner"}, id="sub", parent="root"),
        trials=[{"service": "an inner agent does not set the service"}],
    ),
    "evidence makes a trial of any trace": Case(Span("t"), {"trace": "t", "status": "pass"}, trials=[{}]),
    "outcomegate.trial.id takes precedence over trials.key": Case(
        build_agent_span("t", {"job.id": "job"}),
        build_chat_span("t", attributes={TRIAL_ID: CASE_ID}),
        trials=[{"trial_id": CASE_ID, "llm_calls": 1}],
    ),
    "the first present key of trials.key is the trial id": Case(
        build_agent_span("a", {"ticket.id": "x", "job.id": CASE_ID}),
        build_agent_span("b", resource={"ticket.id": CASE_ID}, start=90),
        trials=[{"trial_id": CASE_ID, "traces": 2}],
    ),
    "a span belongs to its nearest ancestor with an id": Case(
        Span("t", "batch", id="root"),
        *(
            build_agent_span("t", {TRIAL_ID: f"{CASE_ID}-1"}, id="a", parent="root"),
            build_chat_span("t", 10, parent="a"),
        ),
        build_agent_span("t", {TRIAL_ID: f"{CASE_ID}-2"}, id="b", parent="a", start=5, error="x"),
        build_chat_span("t", 20, parent="b", start=6),
        trials=[{"input_tokens": 10, "completion": "declared"}, {"input_tokens": 20, "completion": "abandoned"}],
    ),
    "each trial of a batch ends with its own outermost span": Case(
        Span("t", "batch", {"gen_ai.operation.name": "invoke_workflow"}, id="root", end=99),
        build_agent_span("t", {TRIAL_ID: f"{CASE_ID}-1"}, id="a", parent="root", start=1, error="x"),
        build_chat_span("t", 10, parent="a"),
        Span("t", attributes={TRIAL_ID: f"{CASE_ID}-2"}, id="b", parent="root", start=5),
        build_chat_span("t", 20, parent="b", start=6),
        trials=[{}, {"input_tokens": 10, "completion": "abandoned"}, {"input_tokens": 20, "completion": "declared"}],
    ),
    "outcomegate attributes take precedence for task and variant": Case(
        build_agent_span("t", {"test.case.name": "b", "outcomegate.task.id": "a"}, resource={"service.version": "2"}),
        build_chat_span("t", attributes={"outcomegate.variant": "1"}),
        trials=[{"task_id": "a", "variant": "1"}],
    ),
    "standard attributes are the fallback for task and variant": Case(
        build_agent_span(
            "t",
            {"test.case.name": "b", "gen_ai.agent.version": "3"},
            resource={"service.version": "2", "deployment.environment.name": "staging"},
        ),
        build_tool_span("t", "x", resource={"service.version": "9", "deployment.environment.name": "tools"}),
        trials=[{"task_id": "b", "variant": "2", "environment": "staging"}],
    ),
    "the agent's version is the last fallback for the variant": Case(
        build_agent_span("t", {"gen_ai.agent.version": "3"}), trials=[{"variant": "3"}]
    ),
    "a trial without a version has the default variant": Case(
        build_agent_span("t"), trials=[{"variant": "default", "task_id": None, "environment": None}]
    ),
}

COMPLETION_CASES = {
    "an agent span with status OK is declared": Case(
        build_agent_span("t"), build_tool_span("t", "x", error="x"), trials=expect_completions("declared")
    ),
    "an agent span with an error is abandoned": Case(
        Span("t", id="web", end=99),
        build_agent_span("t", parent="web", error="x"),
        trials=expect_completions("abandoned"),
    ),
    "the agent span determines the completion, not the request around it": Case(
        Span("t", id="web", end=99, error="client gone"),
        build_agent_span("t", parent="web"),
        trials=expect_completions("declared"),
    ),
    "an agent span whose parent is missing is declared": Case(
        build_agent_span("t", parent="elsewhere"), trials=expect_completions("declared")
    ),
    "without an agent span the root span determines the completion": Case(
        Span("t", id="root", error="x"), build_chat_span("t"), trials=expect_completions("abandoned")
    ),
    "a finished sub-agent does not end an open run": Case(
        build_chat_span("t"),
        build_tool_span("t", "helper", id="a"),
        build_agent_span("t", id="b", parent="a", start=3),
        trials=expect_completions("open"),
    ),
    "the latest reported completion takes precedence": Case(
        build_agent_span("t", {COMPLETION: "Declared"}, error="x"),
        build_chat_span("t", attributes=WAITING),
        trials=expect_completions("declared"),
    ),
    "an interrupt recorded as an error is a wait": Case(
        build_agent_span("t", error="x"), build_interrupt_span("t"), trials=expect_completions("waiting")
    ),
    "a wait past its deadline is abandoned": Case(
        build_agent_span("t", WAITING | {DEADLINE: "2026-06-02T00:00:00+09:00", "outcomegate.wait.owner": "finance"}),
        trials=[{"completion": "abandoned", "overdue": True, "wait_owner": "finance"}],
    ),
    "a deadline ends with its wait": Case(
        build_agent_span("a", CONVERSATION | WAITING | {DEADLINE: "2026-06-02T00:00:00Z"}),
        build_agent_span("b", CONVERSATION | WAITING, start=90),
        trials=[{"completion": "waiting", "overdue": False}],
    ),
    "the conversation's next trace continues a wait, and the one after does not": Case(
        build_agent_span("a", CONVERSATION),
        build_interrupt_span("a"),
        build_agent_span("b", CONVERSATION, start=90),
        build_agent_span("c", CONVERSATION, start=190),
        trials=[{"completion": "declared", "traces": 2}, {"traces": 1}],
    ),
    "the trace that runs the pending call continues the trial, and no other": Case(
        *(
            build_agent_span("a", CONVERSATION),
            build_chat_span("a", attributes=TOOL_REQUEST),
            build_interrupt_span("a"),
        ),
        build_agent_span("b", start=90),
        build_tool_span("b", "refund", None, CALL, start=91),
        build_chat_span("b", start=95),
        build_agent_span("c", CONVERSATION, start=190),
        trials=[{"completion": "declared", "traces": 2, "effects_unknown": 1}, {"traces": 1}],
    ),
    "an approved call has the named arguments of its request": Case(
        *(
            build_agent_span("a", CONVERSATION),
            build_chat_span("a", attributes=TOOL_REQUEST),
            build_interrupt_span("a"),
        ),
        build_agent_span("b", CONVERSATION, start=90),
        build_tool_span("b", "refund", "A-1", CALL, start=91),
        build_chat_span("b", start=95),
        effects=[{"arguments": {"order": "A-1"}}],
    ),
    "a run resumed within its trace has ended": Case(
        build_agent_span("t"),
        build_interrupt_span("t"),
        build_tool_span("t", "refund", start=20),
        build_chat_span("t", start=25),
        trials=expect_completions("declared"),
    ),
    "evidence sets the completion if no span reports one": Case(
        build_agent_span("t"),
        {"trace": "t", "status": "fail", "completion": "abandoned"},
        trials=expect_completions("abandoned"),
    ),
    "evidence cannot override a declared completion": Case(
        *(build_agent_span("t", {COMPLETION: "declared"}), {"trace": "t", "status": "fail", "completion": "abandoned"}),
        trials=[{"false_success": True}],
    ),
}

EVALUATION_CASES = {
    "an evaluation is a score and not a verdict": Case(
        build_agent_span("t"),
        build_evaluation_log("judge", 0.8, "pass"),
        trials=[{"quality": 0.8, "outcome": "missing"}],
    ),
    "graders have equal weight regardless of their span counts": Case(
        *(
            build_agent_span("t"),
            build_evaluation_log("a", 1),
            build_evaluation_log("a", 0.5, span="call"),
            build_evaluation_log("b", label="fail"),
        ),
        trials=[{"quality": 0.375, "graders": 2}],
    ),
    "the latest score takes precedence": Case(
        build_agent_span("t"),
        build_evaluation_log("a", 0.2, time=80),
        build_evaluation_log("a", 0.9),
        trials=[{"quality": 0.2}],
    ),
    "an evaluation may be a span event": Case(
        build_agent_span("t", events=[(EVALUATION_EVENT, build_evaluation_log("a", 0.5).attributes)]),
        trials=[{"quality": 0.5}],
    ),
    "an evaluation matches its call by response id": Case(
        *(build_agent_span("t"), build_chat_span("t", attributes={"gen_ai.response.id": CASE_ID})),
        build_evaluation_log("a", 0.5, extra_attributes={"gen_ai.response.id": CASE_ID}, trace=None, span=None),
        trials=[{"quality": 0.5, "llm_calls": 1}],
    ),
    "a score is normalized by its min and max": Case(
        build_agent_span("t"),
        build_evaluation_log(
            "a", 4, extra_attributes={"gen_ai.evaluation.score.min": 1, "gen_ai.evaluation.score.max": 5}
        ),
        trials=[{"quality": 0.75}],
    ),
    "a score that is out of range, NaN or has an error is ignored": Case(
        build_agent_span("t"),
        build_evaluation_log("a", 4),
        build_evaluation_log("b", float("nan")),
        build_evaluation_log("c", 0, extra_attributes={"error.type": "x"}),
        build_evaluation_log("d", 0.1),
        trials=[{"quality": 0.1, "graders": 1}],
    ),
    "an evaluation that the policy names is a verdict": Case(
        build_agent_span("t"),
        build_evaluation_log("ledger", label="fail"),
        trials=[{"outcome": "failed", "quality": None}],
    ),
    "an outcome evaluation with an error is unavailable": Case(
        build_agent_span("t"),
        build_evaluation_log("ledger", 1, extra_attributes={"error.type": "x"}),
        trials=[{"outcome": "unavailable"}],
    ),
    "a late evaluation does not lengthen the trial": Case(
        build_agent_span("t"), build_evaluation_log("a", 1, time=7200), trials=[{"duration_ms": 60_000}]
    ),
}

WORKLOAD_CASES = {
    "an agent's calls exclude those of its sub-agent": Case(
        build_agent_span("t", {"gen_ai.agent.name": "lead"}),
        build_chat_span("t", 10),
        build_chat_span("t", None, None, error="429", start=2),
        build_tool_span("t", "helper", id="a"),
        build_agent_span("t", {"gen_ai.agent.name": "aide"}, id="b", parent="a", start=4, end=6),
        build_chat_span("t", 20, parent="b", start=5),
        agent_invocations=[
            {"agent": "lead", "inference_calls": 2, "tool_calls": 1, "input_tokens": 10, "duration_ms": 60_000},
            {"agent": "aide", "inference_calls": 1, "tool_calls": 0, "input_tokens": 20, "duration_ms": 2000},
        ],
    ),
    "twenty calls of one model are all counted": Case(
        *(build_chat_span("t", 10, 1, "timed", start=100 * index, end=101 * index) for index in range(1, 21)),
        trials=[{"llm_calls": 20}],
    ),
}

CASES = IDENTITY_CASES | COMPLETION_CASES | EVALUATION_CASES | WORKLOAD_CASES


@pytest.fixture(scope="module")
def results(module_store):
    module_store.use_policy(POLICY)
    return run_cases(module_store, CASES)


@pytest.mark.parametrize("name", CASES)
def test_trial_case_gives_expected_rows(name, results):
    assert_case(name, CASES, results)


@pytest.mark.usefixtures("results")
def test_workload_views_aggregate_durations_and_tokens_by_model(module_store):
    (durations,) = module_store.query_rows("from operation_durations where name = 'timed'")
    columns = ["calls", "mean_seconds", "p50_seconds", "p95_seconds", "max_seconds"]
    assert [durations[column] for column in columns] == [20, 10.5, 10, 19, 20]
    (usage,) = module_store.query_rows("from model_usage where model = 'timed'")
    assert [usage[column] for column in ("input_tokens", "output_tokens", "unpriced_calls", "cost_usd")] == [
        200,
        20,
        20,
        None,
    ]
