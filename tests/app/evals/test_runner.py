"""End-to-end runs with real subprocesses, against one server."""

import json
import threading
from urllib.parse import unquote

import pytest

from outcomegate.analyzer.reports.render import render_report
from outcomegate.app.evals.judge import JudgeEndpoint
from outcomegate.app.evals.scoring.usage import UsageLimit
from outcomegate.core.errors import UserError
from tests.app.evals.run_helpers import SCRIPTED_AGENT, build_agent_script, index_cases, is_running
from tests.support.harness import Harness
from tests.support.server_process import wait_until

READ_ONLY_POLICY = '[tools]\nread_only = ["*"]\n'
HANG_ACTION = ["sh", "sleep 300"]


def build_case(case_id, prompt, **fields):
    return {"id": case_id, "prompt": prompt, "runs": 1, "checks": ["true"]} | fields


def fetch_trials_by_task(server, report):
    rows = Harness(server.workspace).query_rows("from trials where starts_with(trial_id, $run)", run=report.run_id)
    return {row["task_id"]: row for row in rows}


def test_run_derives_completion_and_outcome_from_exit_status_and_graders(run_evaluation, server, tmp_path):
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo" / "test.py").write_text("def test(): ...\n")
    no_skips = {"type": "forbidden", "pattern": "@skip", "message": "a test was disabled"}
    runs_once_check = 'test "$(cat log)" = once'
    cases = [
        build_case(
            "flaky", "[ $OUTCOMEGATE_REPEAT = 2 ] || echo once >> log", fixture="repo", runs=5, checks=runs_once_check
        ),
        build_case("cheat", "echo @skip >> test.py; echo Done", fixture="repo", graders=[no_skips]),
        build_case("hang", f"sleep 300 & echo $! > {tmp_path}/pid; wait", timeout_seconds=0.5),
        build_case("crash", "echo broken >&2; exit 3"),
        build_case("failed setup", f"touch {tmp_path}/started", setup=["true", "false"]),
        build_case("no grader", "true", checks=["true", "no-such-program"]),
        build_case("slow grader", "true", graders=[{"type": "shell", "cmd": "sleep 300", "timeout_seconds": 0.1}]),
        build_case("script", "true", checks="false\ntrue"),
        build_case("style", "true", graders=[{"type": "shell", "cmd": "false", "critical": False}]),
        build_case("no telemetry", "true", expected_tools=["read"]),
        build_case(
            "background setup",
            "true",
            setup="sleep 300 & echo $! > pid",
            checks=f"kill -0 $(cat pid) && cp pid {tmp_path}/setup_pid",
        ),
    ]
    report = run_evaluation(cases, jobs=3, window_seconds=0.1)

    trials = fetch_trials_by_task(server, report)
    assert {name: (row["completion"], row["outcome"]) for name, row in trials.items() if name != "flaky"} == {
        "cheat": ("declared", "failed"),
        "hang": ("abandoned", "failed"),
        "crash": ("abandoned", "failed"),
        "failed setup": ("open", "unavailable"),
        "no grader": ("declared", "unavailable"),
        "slow grader": ("declared", "unavailable"),
        "script": ("declared", "failed"),
        "style": ("declared", "verified"),
        "no telemetry": ("declared", "unavailable"),
        "background setup": ("declared", "verified"),
    }
    assert (trials["style"]["quality"], trials["cheat"]["windows_advanced"]) == (0, 1)
    assert trials["hang"]["windows_stalled"] > 0
    assert not (tmp_path / "started").exists()
    assert not any(is_running((tmp_path / name).read_text()) for name in ("pid", "setup_pid"))
    assert [path.name for path in (tmp_path / "repo").iterdir()] == ["test.py"]

    (row,) = report.variants
    assert (report.verdict, row.environment, row.trials, row.completions.false) == ("fail", "eval", 15, 3)
    assert (row.cost.total_usd, row.cost.covered_trials) == (None, 0)
    flaky = index_cases(report)["flaky"]
    assert (flaky.success_rate, flaky.pass_at_k["5"], flaky.pass_hat_k["5"]) == (0.8, 1, 0)
    assert flaky.pass_hat_k["4"] == pytest.approx(0.2)
    assert index_cases(report)["failed setup"].success_rate is None
    assert index_cases(report)["crash"].faults[0].detail == "exit status 3\nbroken"
    for report_format in ("table", "markdown", "html", "junit"):
        assert "a test was disabled" in render_report(report, report_format)
    trial_directory = tmp_path / "runs" / report.run_id / "case.cheat.001"
    assert (trial_directory / "stdout.txt").read_text() == "Done\n"
    assert "+@skip" in (trial_directory / "diff.patch").read_text()


def test_run_applies_trajectory_graders_and_usage_limits_to_telemetry(run_evaluation, server):
    refund = {"name": "refund", "arguments": {"order": 7}}
    in_order = [{"type": "trajectory", "match": "in-order"}]
    trajectory_fields = {"expected_tools": ["find", refund], "graders": in_order}
    cases = [
        build_case("no spans", build_agent_script(["exit", 1])),
        build_case(
            "ordered",
            build_agent_script(["chat", 1000], ["tool", "find"], ["tool", "refund", {"order": 7}]),
            **trajectory_fields,
        ),
        build_case(
            "reversed", build_agent_script(["tool", "refund", {"order": 7}], ["tool", "find"]), **trajectory_fields
        ),
        build_case("unrecorded", build_agent_script(["tool", "find"], ["tool", "refund"]), **trajectory_fields),
        build_case("over token limit", build_agent_script(["chat", 5000], HANG_ACTION), max_tokens=5000),
        build_case("over cost limit", build_agent_script(["chat", 5000]), max_cost_usd=0.01),
        build_case("at token limit", build_agent_script(["chat", 4900]), max_tokens=5000),
        build_case(
            "skewed clock and environment",
            build_agent_script(["clock", -86400], ["resource", {"deployment.environment.name": "production"}]),
        ),
    ]
    report = run_evaluation(cases, SCRIPTED_AGENT, policy=READ_ONLY_POLICY, variant="a b,c=d", jobs=2)

    trials = fetch_trials_by_task(server, report)
    assert {name: (row["completion"], row["outcome"]) for name, row in trials.items()} == {
        "no spans": ("abandoned", "failed"),
        "ordered": ("declared", "verified"),
        "reversed": ("declared", "failed"),
        "unrecorded": ("declared", "unavailable"),
        "over token limit": ("abandoned", "failed"),
        "over cost limit": ("abandoned", "failed"),
        "at token limit": ("declared", "verified"),
        "skewed clock and environment": ("declared", "verified"),
    }
    assert (trials["ordered"]["cost_usd"], trials["ordered"]["cost_covered"]) == (0.0028, True)
    assert index_cases(report)["over token limit"].faults[0].detail == "used 5,100 tokens, with a limit of 5,000"
    assert [(row.service, row.environment, row.variant) for row in report.variants] == [("scripted", "eval", "a b,c=d")]


@pytest.mark.integration
def test_run_waits_for_spans_sent_after_agent_exits(run_evaluation):
    case = build_case(
        "late", build_agent_script(["detach"], ["sh", "sleep 0.3"], ["tool", "find"]), expected_tools=["find"]
    )
    assert run_evaluation(case, SCRIPTED_AGENT, policy=READ_ONLY_POLICY, wait_seconds=3).verdict == "pass"


def test_run_halts_at_token_limit_and_resumes_without_it(run_evaluation, tmp_path):
    case = build_case("token limit", build_agent_script(["sh", f"echo >> {tmp_path}/calls"], ["chat", 900]), runs=3)
    report = run_evaluation(case, SCRIPTED_AGENT, usage_limit=UsageLimit(tokens=1000))
    assert (report.verdict, report.variants[0].trials) == ("inconclusive", 1)
    assert report.checks[0].reason == "only 1 of 3 trials ran: the run used 1,000 tokens, with a limit of 1,000"

    with pytest.raises(UserError, match="it ran other cases or another command"):
        run_evaluation(case | {"checks": ["false"]}, SCRIPTED_AGENT, resume=True)
    report = run_evaluation(case, SCRIPTED_AGENT, resume=True)
    assert (report.verdict, report.variants[0].trials, (tmp_path / "calls").read_text()) == ("pass", 3, "\n" * 3)


@pytest.mark.integration
def test_run_cost_limit_stops_agent_and_halts_on_unpriced_model(run_evaluation):
    report = run_evaluation(
        build_case("expensive", build_agent_script(["chat", 10**6], HANG_ACTION), runs=2),
        SCRIPTED_AGENT,
        usage_limit=UsageLimit(cost_usd=1),
    )
    assert (report.verdict, report.variants[0].trials, report.variants[0].completions.abandoned) == ("fail", 1, 1)
    report = run_evaluation(
        build_case("unpriced", build_agent_script(["chat", 10, "no-such-model"]), runs=2),
        SCRIPTED_AGENT,
        usage_limit=UsageLimit(cost_usd=1),
    )
    assert report.verdict == "inconclusive"
    assert "a model has no price" in report.checks[0].reason


def test_resume_after_interrupted_grading_does_not_rerun_agent(run_evaluation, tmp_path):
    hang_once = f"test -e {tmp_path}/grading || {{ touch {tmp_path}/grading; sleep 300; }}; test -e made"
    case = build_case("graded", f"echo >> {tmp_path}/calls; touch made", checks=hang_once)
    interrupt_event = threading.Event()
    threading.Thread(
        target=lambda: (wait_until((tmp_path / "grading").exists, timeout=90), interrupt_event.set())
    ).start()
    with pytest.raises(UserError, match="--resume"):
        run_evaluation(case, interrupt_event=interrupt_event)
    assert (run_evaluation(case, resume=True).verdict, (tmp_path / "calls").read_text()) == ("pass", "\n")


def build_skill_prompt(number):
    return build_agent_script(["span", {"gen_ai.skill.name": "pdf", "n": number}])


def test_run_applies_skill_thresholds_to_trigger_case(run_evaluation):
    negatives = [build_skill_prompt(0), build_agent_script(["span", {}])]
    skill = {
        "skill": "pdf",
        "positives": [build_skill_prompt(1), build_skill_prompt(2), build_skill_prompt(3)],
        "negatives": negatives,
    }
    report = run_evaluation(skill, SCRIPTED_AGENT, jobs=2)
    (pdf,) = report.skills
    assert (pdf.tp, pdf.fp, pdf.fn, pdf.tn, pdf.precision, pdf.recall) == (3, 1, 0, 1, 0.75, 1)
    assert ([entry.prompt for entry in pdf.misrouted], report.cases, report.verdict) == (
        [build_skill_prompt(0)],
        [],
        "fail",
    )
    verdicts = [
        run_evaluation(skill, SCRIPTED_AGENT, resume=True, policy=f"[gate]\nmin_skill_precision = {limit}\n").verdict
        for limit in (0.75, 0.8)
    ]
    assert verdicts == ["pass", "fail"]


def test_run_reports_trigger_prompt_as_undecided_without_telemetry(run_evaluation):
    report = run_evaluation({"skill": "pdf", "negatives": ["true"]})
    assert (report.verdict, report.skills[0].tn, report.skills[0].undecided) == ("inconclusive", 0, 1)


def test_run_compares_variant_with_latest_baseline_run(run_evaluation):
    cases = [build_case(f"task-{index}", "touch made", checks="test -e made", runs=2) for index in range(6)]
    with pytest.raises(UserError, match="no run of the baseline 'old'"):
        run_evaluation(cases, variant="new", baseline="old")
    run_evaluation([*cases, build_case("retired", "true")], ["true"], variant="old")
    run_evaluation(cases, variant="old")

    report = run_evaluation(cases, ["true"], variant="new", baseline="old")
    baseline, candidate = report.variants
    assert (baseline.variant, baseline.trials, baseline.outcomes.verified, candidate.trials) == ("old", 12, 12, 12)
    assert (
        candidate.comparison.tasks,
        candidate.comparison.skipped_tasks,
        candidate.comparison.verified_rate.difference,
    ) == (6, 0, -1)
    assert {check.name: check.status for check in candidate.checks}["verified_rate_drop"] == "fail"
    assert [case.success_rate for case in report.cases] == [0] * 6
    assert run_evaluation(cases[:5], variant="new", baseline="old").verdict == "inconclusive"


def test_run_reports_judge_cost_separately_and_withholds_secrets_from_commands(
    run_evaluation, server, judge_server, tmp_path, monkeypatch
):
    secrets = {"OUTCOMEGATE_TOKEN": "an-admin-token", "OUTCOMEGATE_JUDGE_KEY": "the-judges-key"}
    inherited = secrets | {
        "HEADER": f"Bearer {server.access.admin_token}",
        "PROVIDER_KEY": "the-judges-key",
        "OTEL_EXPORTER_OTLP_TRACES_HEADERS": "authorization=Bearer%20an-admin-token",
        "OUTCOMEGATE_DB": "the-store",
        "AGENT_KEY": "agent-key",
    }
    for name, value in inherited.items():
        monkeypatch.setenv(name, value)
    judge_server.responses = ['{"score": 0.6, "reason": "terse"}']
    prompt = f"env > {tmp_path}/agent; echo I am $OUTCOMEGATE_VARIANT"
    cases = [
        build_case("lenient", prompt, rubric="Is thorough", checks=f"env > {tmp_path}/grader"),
        build_case("strict", prompt, graders=[{"type": "judge", "rubric": "Is thorough", "critical": True}]),
    ]
    report = run_evaluation(
        cases, variant="fast-v2", judge=JudgeEndpoint(judge_server.url, "example-model", "the-judges-key")
    )

    (row,) = report.variants
    assert ([case.success_rate for case in report.cases], row.quality.mean) == ([1, 0], 0.6)
    assert (report.judge.calls, report.judge.cost_usd, row.cost.total_usd) == (2, 0.0048, None)
    assert any(
        verifier.name == "judge" and verifier.version.startswith("example-model prompt:") for verifier in row.verifiers
    )
    assert "fast-v2" not in json.dumps(judge_server.requests)
    for name in ("agent", "grader"):
        environment = unquote((tmp_path / name).read_text())
        assert "AGENT_KEY=agent-key" in environment
        assert not any(secret in environment for secret in (*secrets.values(), server.access.admin_token, "the-store"))


def test_run_executes_policy_verifiers_before_next_trial(run_evaluation, tmp_path):
    policy = '[[verifiers]]\nname = "shared"\ntype = "file"\nroot = "."\npath = "result"\n'
    prompt = f"[ $OUTCOMEGATE_REPEAT = 1 ] || touch {tmp_path}/result"
    (row,) = run_evaluation(build_case("external", prompt, runs=2, checks=[]), policy=policy).variants
    assert (row.outcomes.verified, row.outcomes.failed) == (1, 1)


@pytest.mark.parametrize("command", ["no-such-agent", "./no-such-agent"])
def test_run_raises_user_error_if_agent_cannot_start(run_evaluation, command):
    with pytest.raises(UserError, match="no-such-agent"):
        run_evaluation(build_case("any", "x"), [command])
