"""Each threshold of the gate, at its limit and past it."""

import json
from datetime import timedelta

import pytest

from outcomegate.core.config.loading import read_policy
from outcomegate.core.errors import UserError
from tests.support.harness import parse_policy
from tests.support.otlp import EPOCH
from tests.support.trials import TrialBuilder

FIRST_DAY = {"until": EPOCH + timedelta(days=1)}


@pytest.fixture(scope="module")
def populated_store(module_store):
    trials = TrialBuilder().add_trials("clean", "vvvv", tasks="aabb").add_trials("mixed", "vvvvfumwao")
    for status, fields in [("verified", {}), ("verified", {"count": 3}), ("failed", {}), (None, {})]:
        trials.add_effect(f"mixed-{1 + (status != 'verified')}", status, **fields)
    for trial, score in [("mixed-1", 0.9), ("mixed-2", 0.5), ("mixed-8", 0.0)]:
        trials.add_evidence(trial, kind="quality", score=score, verifier="judge", verifier_version="3")
    for window, status in enumerate(["advanced"] * 3 + ["stalled", "waiting", "stale"]):
        trials.add_evidence("mixed-3", kind="progress", window=str(window), status=status)
    trials.add_trials("outage", "v" * 14 + "u" * 6).add_trials("hopeless", "ff").add_trials("unchecked", "mm")
    trials.add_trials("unpriced", "vvv").add_trials("unpriced", "v", model="unheard-of")
    trials.add_trials("audited", "vvvf" + "m" * 16)
    trials.add_trials("twice", "vv").add_evidence("twice-1", status="verified", verifier="audit")
    trials.add_trials("toy", "f", resource={"service.name": "lab"})
    trials.add_trials("late", "vvv", start=2 * 86400)
    for trial in ("late-1", "late-2", "late-3", "nobody"):
        trials.add_evidence(trial, kind="quality", score=1, observed_at=(EPOCH + timedelta(days=2)).isoformat())
    return trials.write_to(module_store)


def get_check(report, name):
    (row,) = report.variants
    return next(check for check in row.checks if check.name == name)


TESTED_SEPARATELY = ("max_unmatched_evidence", "max_incomplete_trials")
# The variant `mixed` has 10 trials: 7 declared, 5 of them checked, and 1 open, whose cost is incomplete.
# Each entry: key, stage, value, a limit that is met, one that is not, and the numbers of the violating trials.
LIMITS = [
    ("min_trials", "coverage", 10, 10, 11, []),
    ("max_unverified_rate", "coverage", 2 / 7, 0.29, 0.28, [6, 7]),
    ("max_waiting_rate", "coverage", 0.1, 0.1, 0.09, [8]),
    ("max_open_trials", "coverage", 1, 1, 0, [10]),
    ("max_false_success_rate", "false_success", 0.2, 0.2, 0.19, [5]),
    ("max_unknown_effects", "unknown_effects", 1, 1, 0, [2]),
    ("max_duplicate_effects", "unknown_effects", 2, 2, 1, [1]),
    ("min_effect_integrity", "floors", 0.5, 0.5, 0.51, [2]),
    ("min_verified_rate", "floors", 4 / 6, 0.66, 0.67, [5, 9]),
    ("min_progress", "floors", 0.75, 0.75, 0.76, [3]),
    ("min_quality", "optimize", 0.7, 0.7, 0.71, [2]),
    ("max_cost_per_verified_outcome_usd", "optimize", 0.9 / (4 * 7 / 5), 0.161, 0.16, [5, 6, 7, 8, 9]),
]


@pytest.mark.parametrize("is_met", [True, False])
def test_checks_are_reported_in_order_with_violating_trials(run_gate, is_met):
    settings = [f"{name} = {met_limit if is_met else unmet_limit}" for name, _, _, met_limit, unmet_limit, _ in LIMITS]
    report = run_gate("\n".join(["min_cost_coverage = 0.9", *settings]), variants=["mixed"], **FIRST_DAY)

    checks = [check for check in report.variants[0].checks if check.name not in TESTED_SEPARATELY]
    assert [(check.name, check.stage, check.value, check.limit, check.status, check.trials) for check in checks] == [
        (
            name,
            stage,
            pytest.approx(value),
            met_limit if is_met else unmet_limit,
            "pass" if is_met else "inconclusive" if stage == "coverage" else "fail",
            [] if is_met else [f"mixed-{number}" for number in violating_numbers],
        )
        for name, stage, value, met_limit, unmet_limit, violating_numbers in LIMITS
    ]
    assert report.verdict == ("pass" if is_met else "fail")


def test_default_limits_give_expected_verdicts(run_gate):
    report = run_gate(**FIRST_DAY)
    rows = {row.variant: row for row in report.variants}
    assert {name: row.verdict for name, row in rows.items()} == {
        **dict.fromkeys(["clean", "unpriced", "twice"], "pass"),
        **dict.fromkeys(["outage", "unchecked"], "inconclusive"),
        **dict.fromkeys(["mixed", "hopeless", "audited", "toy"], "fail"),
    }
    assert report.verdict == "fail"
    assert [check.limit for check in rows["mixed"].checks] == [1, 0, 0.5, 0, 0, 0, 0, 0, 0, 1, 1]
    assert "min_effect_integrity" not in [check.name for check in rows["clean"].checks]
    assert rows["outage"].find_blocking_check().name == "max_unverified_rate"
    assert rows["audited"].find_blocking_check().value == 1 / 4
    assert rows["audited"].false_success_rate == 1 / 20
    unverified = rows["audited"].checks[1]
    assert (unverified.trial_count, len(unverified.trials)) == (16, 10)


def test_json_report_has_signals_under_public_names(run_gate):
    (row,) = json.loads(run_gate(variants=["mixed"]).model_dump_json())["variants"]
    expected = {
        "completions": {"declared": 7, "waiting": 1, "abandoned": 1, "open": 1, "false": 1, "unverified": 2},
        "outcomes": {"verified": 4, "failed": 1, "unavailable": 1, "missing": 4},
        "effects": {"verified": 2, "failed": 1, "unknown": 1, "denied": 0, "duplicate": 2, "integrity": 0.5},
        "progress": {"advanced": 3, "active": 4, "rate": 0.75, "waiting": 1, "stale": 1},
        "quality": {"mean": 0.7, "graded": 2, "eligible": 9},
        "cost": {"total_usd": 1, "covered_trials": 9, "per_run_usd": 0.1, "per_verified_outcome_usd": 0.225},
    }
    for signal, values in expected.items():
        assert {name: row[signal][name] for name in values} == pytest.approx(values)
    assert "comparison" not in row
    assert "projected_per_outcome_usd" not in row["cost"]
    assert {"kind": "quality", "name": "judge", "version": "3"} in row["verifiers"]


def test_count_limit_accepts_percentage(run_gate):
    percentages = {"max_open_trials": (0.1, 10), "max_unknown_effects": (0.25, 25), "max_duplicate_effects": (0.5, 50)}
    for offset, is_met in [(0, True), (0.1, False)]:
        report = run_gate(
            "\n".join(f'{name} = "{percentage - offset}%"' for name, (_, percentage) in percentages.items()),
            variants=["mixed"],
        )
        for name, (value, _) in percentages.items():
            assert (get_check(report, name).value, get_check(report, name).status == "pass") == (value, is_met)
    assert run_gate('max_unknown_effects = "0%"', variants=["clean"], **FIRST_DAY).verdict == "pass"


def test_unmatched_evidence_blocks_window_of_its_observation(run_gate):
    day = {"since": EPOCH + timedelta(days=2), "until": EPOCH + timedelta(days=3)}
    report = run_gate(**day)
    assert (report.verdict, report.unmatched_evidence) == ("inconclusive", 1)
    assert run_gate('max_unmatched_evidence = "25%"', **day).verdict == "pass"
    assert run_gate('max_unmatched_evidence = "24%"', **day).verdict == "inconclusive"
    assert run_gate(trial_prefix="late-").verdict == "pass"
    assert run_gate(trial_prefix="no").unmatched_evidence == 1


def test_token_and_latency_checks_pass_at_limit_and_fail_above(run_gate):
    for tokens, seconds, status in [(49_700, 60, "pass"), (49_699, 59.9, "fail")]:
        report = run_gate(f"max_tokens_per_trial = {tokens}\nmax_p95_seconds = {seconds}", variants=["clean"])
        assert [(check.value, check.status) for check in report.variants[0].checks[-2:]] == [
            (49_700, status),
            (60, status),
        ]
    unknown = get_check(run_gate("max_tokens_per_trial = 1e9", variants=["mixed"]), "max_tokens_per_trial")
    assert (unknown.status, unknown.trials) == ("inconclusive", ["mixed-10"])


def test_unmeasurable_check_is_inconclusive(run_gate):
    names = ["min_quality", "min_progress", "max_verified_rate_drop", "max_cost_per_verified_outcome_usd"]
    report = run_gate("\n".join(f"{name} = 0" for name in names), variants=["unchecked"])
    for name in [*names, "max_false_success_rate", "min_verified_rate"]:
        assert (get_check(report, name).status, get_check(report, name).value) == ("inconclusive", None)


def test_variant_without_verified_outcome_never_passes(run_gate):
    settings = "max_unverified_rate = 1\nmax_false_success_rate = 1\nmin_verified_rate = 0"
    report = run_gate(settings, variants=["hopeless", "unchecked"], **FIRST_DAY)
    assert [row.verdict for row in report.variants] == ["inconclusive"] * 2


def test_budget_is_inconclusive_below_min_cost_coverage(run_gate):
    name = "max_cost_per_verified_outcome_usd"
    below_coverage = get_check(run_gate(f"{name} = 100", variants=["unpriced"]), name)
    assert (below_coverage.status, below_coverage.trials) == ("inconclusive", ["unpriced-4"])
    at_coverage = get_check(run_gate(f'{name} = 0.1\nmin_cost_coverage = "75%"', variants=["unpriced"]), name)
    assert (at_coverage.status, at_coverage.value) == ("pass", pytest.approx(0.1))


def test_budget_of_audited_sample_applies_to_projected_cost(run_gate):
    settings = "max_unverified_rate = 0.8\nmax_false_success_rate = 0.25\nmin_verified_rate = 0.75"
    report = run_gate(f"{settings}\nmax_cost_per_verified_outcome_usd = 0.14", variants=["audited"], **FIRST_DAY)
    cost = report.variants[0].cost
    assert (cost.per_verified_outcome_usd, cost.projected_per_outcome_usd) == pytest.approx((2 / 3, 2 / 15))
    assert report.verdict == "pass"
    assert "projected" in get_check(report, "max_cost_per_verified_outcome_usd").reason
    assert type(report).model_validate_json(report.model_dump_json()) == report
    assert run_gate(settings, variants=["unchecked"]).variants[0].cost.projected_per_outcome_usd is None


def test_required_verifier_without_record_counts_as_unavailable(run_gate):
    report = run_gate('require_verifiers = ["ledger", "audit"]', variants=["twice"], **FIRST_DAY)
    outcomes = report.variants[0].outcomes
    assert (report.verdict, outcomes.verified, outcomes.unavailable) == ("inconclusive", 1, 1)


def test_empty_selection_is_inconclusive(run_gate):
    assert run_gate(service="typo").verdict == "inconclusive"
    report = run_gate(variants=["clean", "claen"], **FIRST_DAY)
    assert (report.verdict, report.variants[0].verdict) == ("inconclusive", "pass")
    assert "claen" in report.checks[0].reason


def test_selection_rejects_reversed_window_and_invalid_utf8(run_gate):
    with pytest.raises(UserError, match=r"since \(2026-06-03.*\) must not be later than until \(2026-06-02.*\)"):
        run_gate(since=EPOCH + timedelta(days=2), **FIRST_DAY)
    with pytest.raises(UserError, match="not UTF-8"):
        run_gate(variants=["caf\udce9"])


def test_window_includes_since_and_excludes_until(run_gate):
    report = run_gate(variants=["clean"], since=EPOCH + timedelta(seconds=1), until=EPOCH + timedelta(seconds=3))
    assert report.variants[0].trials == 2


def test_service_gate_overrides_only_its_keys(run_gate):
    settings = "min_trials = 2\n[services.lab.gate]\nmax_false_success_rate = 1"
    lab, shop = run_gate(settings, variants=["toy", "hopeless"]).variants
    assert [[check.limit for check in row.checks if check.stage == "false_success"] for row in (lab, shop)] == [
        [1],
        [0],
    ]
    assert (lab.checks[0].limit, lab.checks[0].more_trials) == (2, 1)


def test_ungated_service_is_reported_without_verdict(run_gate):
    report = run_gate("[services.lab]\ngate = false", variants=["toy", "clean"], **FIRST_DAY)
    lab = report.variants[0]
    assert (report.verdict, lab.verdict, lab.checks, lab.outcomes.failed) == ("pass", None, [], 1)
    assert run_gate("[services.lab]\ngate = false", service="lab").verdict == "inconclusive"


@pytest.mark.parametrize(
    ("settings", "selection", "verdict"),
    [
        ("[services.billing]", {}, "inconclusive"),
        ("[services.billing]\ngate = false", {}, "pass"),
        ("[services.billing]", {"service": "shop"}, "pass"),
        ("[services.billing]", {"trial_prefix": "clean"}, "pass"),
        ("[services.lab]", {}, "pass"),
    ],
)
def test_policy_service_without_trials_is_inconclusive_if_gated_and_selected(run_gate, settings, selection, verdict):
    assert run_gate(settings, variants=["clean"], **FIRST_DAY, **selection).verdict == verdict


@pytest.mark.parametrize("section", ["gate", "services.shop.gate"])
@pytest.mark.parametrize(
    "line",
    [
        "max_unknown_effects = 0.001",
        'max_unknown_effects = "101%"',
        'max_unknown_effects = "baseline"',
        "max_open_trials = true",
        "max_open_trials = -1",
        'min_trials = "5%"',
        "min_verified_rate = 95",
        "min_quality = nan",
        'max_verified_rate_drop = "baseline"',
        'max_cost_per_verified_outcome_usd = "$0.60"',
        "max_cost_per_verified_outcome_usd = inf",
    ],
)
def test_read_policy_reports_key_of_invalid_limit(tmp_path, section, line):
    (tmp_path / "policy.toml").write_text(f"[{section}]\n{line}")
    with pytest.raises(UserError, match=f"{section}.{line.split()[0]}: .* is not a"):
        read_policy(tmp_path / "policy.toml")


def test_policy_hash_depends_on_values_not_layout():
    def compute_hash(text):
        return parse_policy(text).to_analysis_policy().compute_hash()

    assert compute_hash("") == compute_hash("[gate]\nmin_trials = 1  # as by default")
    assert compute_hash("[gate]\nmin_quality = 0.07") == compute_hash('[gate]\nmin_quality = "7%"')
    strict = "[gate]\nmin_trials = 9\n[services.a.gate]\n"
    different = ["", strict, f"{strict}min_trials = 1", "[services.a]", "[services.a]\ngate = false"]
    assert len(set(map(compute_hash, different))) == len(different)
