"""The comparison with `--baseline`, from spans and evidence."""

import math
import random
from contextlib import closing
from statistics import mean, stdev

import pytest

from outcomegate.app.runtime.workspace import Workspace
from tests.support.harness import Harness
from tests.support.trials import TrialBuilder

LENIENT = "max_false_success_rate = 1\nmin_verified_rate = 0\n"
T_QUANTILE_19_DF = 2.093024
TASKS = [f"task-{number}" for number in range(20)]
BASE = ["vvv", "vvf", "vvv", "vf", "vvvv"] * 4
WORSE = ["vf", "fff", "vvf", "vff", "vvvw"] * 4
SIMILAR = ["vvf", "vvv", "vvv", "ff", "vvv"] * 4


def add_task_trials(trials, variant, results, **options):
    for task, codes in zip(TASKS, results, strict=False):
        trials.add_trials(variant, codes, tasks=[task] * len(codes), **options)


def build_trials():
    trials = TrialBuilder()
    add_task_trials(trials, "base", BASE)
    add_task_trials(trials, "worse", WORSE)
    add_task_trials(trials, "similar", SIMILAR)
    add_task_trials(trials, "expensive", BASE, cents=60, calls=2)
    add_task_trials(trials, "skips-tasks", BASE[:18])
    add_task_trials(trials, "other-environment", BASE, resource={"deployment.environment.name": "ci"})
    trials.add_trials("no-task-ids", "v" * 56 + "f" * 14).add_trials("no-task-ids-base", "v" * 48 + "f" * 32)
    trials.add_trials("single-task", "f" * 12, tasks="x" * 12).add_trials("single-task-base", "v" * 12, tasks="x" * 12)
    for variant in ("similar-ids", "similar-ids-base"):
        trials.add_trials(variant, "v" * 100, tasks=[f"order-0{n // 10}-retry-{n % 10}" for n in range(100)])
    trials.add_trials("other-service", "v", resource={"service.name": "lab"})
    for variant, score in [("base", 0.8), ("worse", 0.5), ("similar", 0.79)]:
        for number in range(1, 51):
            trials.add_evidence(f"{variant}-{number}", kind="quality", score=score + number / 997)
    return trials


@pytest.fixture(scope="module")
def populated_store(module_store):
    return build_trials().write_to(module_store)


def compare_variant(run_gate, variant, settings="", baseline="base"):
    report = run_gate(LENIENT + settings, variants=[variant], baseline=baseline)
    row = next(row for row in report.variants if row.variant == variant)
    assert report.verdict == row.verdict
    return row


def get_status(row, name):
    return next(check.status for check in row.checks if check.name == name)


def test_significant_paired_drop_fails(run_gate):
    def compute_rate(codes):
        return codes.count("v") / len(codes.replace("w", ""))

    def compute_verified_per_run(results):
        return mean(codes.count("v") / len(codes) for codes in results)

    row = compare_variant(run_gate, "worse")
    differences = [
        compute_rate(candidate_codes) - compute_rate(baseline_codes)
        for candidate_codes, baseline_codes in zip(WORSE, BASE, strict=True)
    ]
    margin = T_QUANTILE_19_DF * stdev(differences) / math.sqrt(20)
    comparison = row.model_dump()["comparison"]
    assert (comparison["baseline"], comparison["tasks"], comparison["paired"]) == ("base", 20, True)
    expected = {"difference": mean(differences), "low": mean(differences) - margin, "high": mean(differences) + margin}
    assert comparison["verified_rate"] == pytest.approx(expected, abs=1e-5)
    cost = row.comparison.cost_per_verified_outcome
    assert cost.ratio == pytest.approx(compute_verified_per_run(BASE) / compute_verified_per_run(WORSE))
    assert 1 < cost.low < cost.ratio < cost.high
    assert row.comparison.cost_drivers[0].name == "failures"
    assert (row.verdict, row.find_blocking_check().name) == ("fail", "verified_rate_drop")


def test_baseline_verdict_does_not_affect_report(run_gate):
    report = run_gate("min_verified_rate = 0.8\nmax_false_success_rate = 1", variants=["base"], baseline="worse")
    assert {row.variant: row.verdict for row in report.variants} == {"base": "pass", "worse": "fail"}
    assert report.verdict == "pass"
    assert run_gate(LENIENT, variants=["base"], baseline="base").verdict == "inconclusive"
    assert compare_variant(run_gate, "base", baseline="typo").verdict == "inconclusive"


def test_insignificant_drop_passes_unless_interval_crosses_max_drop(run_gate):
    row = compare_variant(run_gate, "similar")
    assert row.comparison.verified_rate.low < -0.2 < row.comparison.verified_rate.difference < 0
    assert row.verdict == "pass"
    assert compare_variant(run_gate, "similar", "max_verified_rate_drop = 0.3").verdict == "pass"

    check = compare_variant(run_gate, "similar", "max_verified_rate_drop = 0.2").find_blocking_check()
    differences = [-1 / 3, 1 / 3, 0, -0.5, 0] * 4
    required_task_count = 2.8016**2 * stdev(differences) ** 2 / 0.1**2
    assert (check.name, check.status) == ("max_verified_rate_drop", "inconclusive")
    assert check.more_trials == pytest.approx((required_task_count - 20) * 56 / 20, abs=10)
    assert f"about {check.more_trials} more trials" in check.reason


@pytest.mark.parametrize(("limit", "expected_status"), [(0.1, "fail"), (0.3, "inconclusive"), (0.5, "pass")])
def test_significant_drop_fails_regardless_of_max_drop(run_gate, limit, expected_status):
    row = compare_variant(run_gate, "worse", f"max_verified_rate_drop = {limit}")
    assert (row.verdict, get_status(row, "verified_rate_drop")) == ("fail", "fail")
    assert get_status(row, "max_verified_rate_drop") == expected_status


def test_equal_results_are_inconclusive_under_small_max_drop(run_gate):
    row = compare_variant(run_gate, "expensive", "max_verified_rate_drop = 0.01")
    assert row.comparison.verified_rate.low == pytest.approx(-3.8415 / (60 + 3.8415), rel=1e-4)
    assert row.verdict == "inconclusive"


def test_cost_drivers_multiply_to_cost_ratio(run_gate):
    comparison = compare_variant(run_gate, "expensive").comparison
    drivers = {driver.name: driver.ratio for driver in comparison.cost_drivers}
    assert drivers == pytest.approx({"tokens": 3, "calls": 2, "model": 1, "failures": 1}, abs=0.02)
    assert list(drivers)[:2] == ["tokens", "calls"]
    assert math.prod(drivers.values()) == pytest.approx(comparison.cost_per_verified_outcome.ratio) == 6


def test_skipped_tasks_are_inconclusive_and_listed(run_gate):
    row = compare_variant(run_gate, "skips-tasks")
    assert (row.verdict, row.comparison.tasks, row.comparison.verified_rate.difference) == ("inconclusive", 18, 0)
    assert row.find_blocking_check().reason.endswith("task-18, task-19")
    assert compare_variant(run_gate, "base", baseline="skips-tasks").verdict == "pass"
    assert compare_variant(run_gate, "single-task").comparison.verified_rate.difference is None


def test_tasks_with_similar_ids_are_distinct(run_gate):
    assert compare_variant(run_gate, "similar-ids", baseline="similar-ids-base").comparison.tasks == 100


def test_baseline_limit_fails_only_if_significantly_worse(run_gate):
    names = ["max_false_success_rate", "min_verified_rate", "min_quality", "max_cost_per_verified_outcome_usd"]
    settings = "".join(f'{name} = "baseline"\n' for name in [*names, "max_waiting_rate", "min_cost_coverage"])
    rows = {row.variant: row for row in run_gate(settings, baseline="base").variants}
    assert [get_status(rows["worse"], name) for name in names] == ["fail"] * 4
    assert rows["similar"].verdict == "pass"
    assert [get_status(rows["expensive"], name) for name in names] == ["pass", "pass", "inconclusive", "fail"]
    assert run_gate(settings, variants=["similar"]).verdict == "inconclusive"


def test_comparison_without_task_ids_is_unpaired(run_gate):
    """56/70 against 48/80 is example (a) of Newcombe, Statistics in Medicine 17:873."""
    comparison = compare_variant(run_gate, "no-task-ids", baseline="no-task-ids-base").comparison
    assert (comparison.paired, comparison.tasks) == (False, 0)
    expected = {"difference": 0.2, "low": 0.0524, "high": 0.3339}
    assert comparison.verified_rate.model_dump() == pytest.approx(expected, abs=5e-5)
    assert comparison.cost_per_verified_outcome.ratio == pytest.approx(0.75)
    assert not compare_variant(run_gate, "no-task-ids").comparison.paired


def test_single_task_comparison_uses_its_trials(run_gate):
    row = compare_variant(run_gate, "single-task", baseline="single-task-base")
    assert (row.verdict, row.comparison.tasks, row.comparison.cost_per_verified_outcome.ratio) == ("fail", 1, None)


def test_baseline_of_other_deployment_requires_shared_tasks(run_gate):
    assert compare_variant(run_gate, "other-environment").comparison.tasks == 20
    other_service_row = compare_variant(run_gate, "other-service")
    assert (other_service_row.comparison, other_service_row.verdict) == (None, "inconclusive")


def test_pass_k_excludes_waiting_trials_and_trials_without_task(run_gate):
    worse, no_tasks = sorted(run_gate(variants=["worse", "no-task-ids"]).variants, key=lambda row: row.trials)
    assert worse.pass_hat_k == pytest.approx({"1": 0.5, "2": (1 / 3 + 1) / 5})
    assert worse.pass_at_k == pytest.approx({"1": 0.5, "2": (1 + 0 + 1 + 2 / 3 + 1) / 5})
    assert no_tasks.pass_at_k == no_tasks.pass_hat_k == {}


def test_report_is_independent_of_arrival_order_threads_and_grouping_method(
    populated_store, run_gate, tmp_path, monkeypatch
):
    expected = run_gate('min_quality = "baseline"', baseline="base").model_dump_json(exclude={"issued_at"})
    monkeypatch.setattr("outcomegate.analyzer.gate.build._MAX_TASKS_GROUPED_IN_SQL", 0)
    trials = build_trials()
    for records in (trials.spans, trials.evidence):
        random.Random(1).shuffle(records)
    with closing(Workspace(tmp_path / "shuffled.duckdb")) as workspace:
        with workspace.store.connect() as connection:
            connection.execute("set threads = 7")
        other = trials.write_to(Harness(workspace))
        other.backend.policy = populated_store.backend.policy
        assert other.run_gate(baseline="base").model_dump_json(exclude={"issued_at"}) == expected
