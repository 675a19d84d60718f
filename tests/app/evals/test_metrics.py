"""Skill counts and kappa against worked examples, and the estimators against public runs."""

import json

import pytest

from outcomegate.app.evals.graders import grade_trajectory
from outcomegate.app.evals.operations import CALIBRATE, OBSERVE, TelemetryRequest
from outcomegate.app.evals.schema import TrajectoryGrader
from outcomegate.app.evals.scoring.calibration import CalibrationRequest, render_calibration
from outcomegate.app.evals.scoring.triggers import TriggerResult, build_skill_reports
from outcomegate.core.errors import UserError
from tests.support.harness import PUBLIC_DATA, requires_public_data
from tests.support.otlp import build_agent_span, build_chat_span, build_tool_span


def build_trigger_result(should_fire, is_invoked, is_complete=True):
    skills = {"expected": ["pdf"] * should_fire, "forbidden": ["pdf"] * (not should_fire)}
    return TriggerResult(trial_id="t", prompt="p", fired=["pdf"] * is_invoked, is_complete=is_complete, **skills)


def test_build_skill_reports_computes_confusion_matrix():
    results = (
        [build_trigger_result(True, True)] * 6
        + [build_trigger_result(False, True)]
        + [build_trigger_result(False, False)] * 5
    )
    pdf, unused = build_skill_reports(
        ["pdf", "unused"], [*results, build_trigger_result(False, False, is_complete=False)]
    )
    assert (pdf.tp, pdf.fp, pdf.fn, pdf.tn, pdf.undecided) == (6, 1, 0, 5, 1)
    assert (round(pdf.precision, 2), pdf.recall) == (0.86, 1)
    assert [entry.should_fire for entry in pdf.misrouted] == [False]
    assert (unused.precision, unused.recall) == (None, None)


def test_calibrate_matches_worked_example_of_cohens_kappa(module_store):
    """Observed agreement is 0.7. Marginals of 0.5 and 0.6 give a chance agreement of 0.5: kappa is 0.2 / 0.5."""
    pairs = [(0.7, "pass")] * 20 + [(1, "fail")] * 5 + [(0.69, "pass")] * 10 + [(0, "fail")] * 15
    pairs += [(None, "pass"), (1, "unavailable")]
    module_store.add_evidence(
        *(
            {"trial_id": f"k{number}", "variant": "labelled"} | record
            for number, (score, label) in enumerate(pairs)
            for record in (
                {"kind": "quality", "score": score, "verifier": "judge", "verifier_version": "m1"},
                {"status": label, "verifier": "tests"},
                {"status": "pass", "verifier": "lenient"},
                {"status": "pass", "verifier": "also lenient"},
            )
        )
    )

    def run_calibration(judge, against):
        return module_store.backend.run_operation(
            CALIBRATE, CalibrationRequest(judge=judge, against=against, threshold=0.7)
        )

    calibration = run_calibration("judge", "tests")
    assert (calibration.trials, calibration.left_out, calibration.only_judge_passes, calibration.versions) == (
        50,
        2,
        5,
        ["m1"],
    )
    assert (calibration.agreement, calibration.kappa) == pytest.approx((0.7, 0.4))
    assert "Cohen's kappa: 0.400" in render_calibration(calibration)
    assert run_calibration("lenient", "also lenient").kappa is None
    with pytest.raises(UserError, match="verifiers in the store: also lenient, judge, lenient, tests"):
        run_calibration("judge", "test")


def test_trajectory_includes_calls_requested_by_model_and_excludes_denied_calls(module_store):
    tool_calls = [
        {"type": "tool_call", "id": name, "name": name, "arguments": {"n": 1}} for name in ("second", "first")
    ]
    module_store.send_records(
        build_agent_span("loop", {"outcomegate.trial.id": "loop"}),
        build_chat_span(
            "loop", attributes={"gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": tool_calls}])}
        ),
        build_tool_span("loop", "denied_tool", attributes={"outcomegate.tool.decision": "denied"}),
    )
    calls = module_store.backend.run_operation(OBSERVE, TelemetryRequest(ids=["loop"])).by_trial["loop"].calls
    assert [(call.name, call.arguments) for call in calls] == [("second", {"n": 1}), ("first", {"n": 1})]


def read_public_trials(name):
    return [json.loads(line) for line in (PUBLIC_DATA / name / "trials.jsonl").read_text().splitlines()]


@requires_public_data
def test_pass_hat_k_matches_published_tau_bench_airline_values(module_store):
    module_store.add_evidence(
        *(
            {"trial_id": f"tau-{row['task_id']}-{row['trial']}", "task_id": row["task_id"], "variant": row["variant"]}
            | {"status": str(row["passed"]) if row["verifier_ran"] else "unavailable"}
            for row in read_public_trials("tau-bench-airline")
        )
    )
    (variant,) = module_store.run_gate(variants=["gpt-4o-tool-calling"]).variants
    assert variant.outcomes.unavailable == 5
    assert {k: round(p, 3) for k, p in variant.pass_hat_k.items()} == {"1": 0.42, "2": 0.273, "3": 0.22, "4": 0.2}


@requires_public_data
def test_grade_trajectory_matches_tau2_action_verdicts(module_store):
    rows = {f"tau2-{row['task_id']}": row for row in read_public_trials("tau2-airline")}
    module_store.send_records(
        *(build_agent_span(name, {"outcomegate.trial.id": name}) for name in rows),
        *(
            build_tool_span(name, call["name"], call["args"], start=number)
            for name, row in rows.items()
            for number, call in enumerate(row["tool_calls"])
        ),
    )
    telemetry = module_store.backend.run_operation(OBSERVE, TelemetryRequest(ids=list(rows))).by_trial

    def get_status(name, actions):
        expected = [{"name": action["name"], "args": action["args"]} for action in actions]
        return grade_trajectory(
            TrajectoryGrader.model_validate({"expected_tools": expected}), telemetry[name].calls
        ).status

    actions = [(name, action) for name, row in rows.items() for action in row["expected_actions"]]
    assert len(actions) == 148
    assert [get_status(name, [action]) for name, action in actions] == [
        "verified" if action["upstream_match"] else "failed" for _, action in actions
    ]
    assert [get_status(name, row["expected_actions"]) == "verified" for name, row in rows.items()] == [
        all(action["upstream_match"] for action in row["expected_actions"]) for row in rows.values()
    ]
