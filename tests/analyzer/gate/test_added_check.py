"""A check that is added to a copy of the source as one field of `Gate` appears in every output."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from outcomegate.core.config.field_descriptions import read_field_descriptions
from outcomegate.core.config.gate import Gate
from tests.support.harness import CUSTOM_PRICE_POLICY, REPOSITORY

DECLARATIONS = """
    max_calls_per_trial: Amount | None = CheckDefinition(
        stage="optimize",
        direction="max",
        unit="count",
        metric=Statistic("avg(llm_calls)"),
        description="The maximum mean of a trial's model calls.",
        message="a trial makes {value} model calls",
        violation="llm_calls > $limit",
        signal="cost",
    ).to_field(default=2.5)

    single_call_trials: RateLimit | None = CheckDefinition(
        stage="floors",
        direction="min",
        unit="rate",
        metric=Rate("llm_calls = 1", "trial_count"),
        description="Its key implies neither its direction nor its unit.",
        message="{value} made one call",
    ).to_field(default=None)
"""
POLICY = f"""{CUSTOM_PRICE_POLICY}
[gate]
single_call_trials = "baseline"

[[schedules]]
name = "yearly"
cron = "0 0 1 1 *"
window = "1h"
"""
EXPECTED_REASON = "a trial makes 3.0 model calls (max_calls_per_trial is 2.5)"
V2_TRIAL_IDS = [f"v2-{number}" for number in range(1, 9)]


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("added_check")
    source_root = shutil.copytree(REPOSITORY / "core", directory / "core")
    module = source_root / "outcomegate/core/config/gate.py"
    source, anchor = module.read_text(encoding="utf-8"), "\n    @property\n"
    assert anchor in source
    module.write_text(source.replace(anchor, DECLARATIONS + anchor, 1), encoding="utf-8")
    result = subprocess.run(
        [sys.executable, "-m", "tests.analyzer.gate.collect_outputs", directory, POLICY],
        cwd=REPOSITORY,
        env=os.environ | {"PYTHONPATH": str(source_root)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def get_checks(outputs, name):
    """Return the check `name` of v1 and of v2, from the JSON report."""
    rows = json.loads(outputs["json"])["variants"]
    return [check for row in rows for check in row["checks"] if check["name"] == name]


def test_added_check_is_evaluated_with_its_default_limit(outputs):
    v1_check, v2_check = get_checks(outputs, "max_calls_per_trial")
    assert (v1_check["status"], v1_check["value"]) == ("pass", 1)
    assert v2_check == {
        "stage": "optimize",
        "name": "max_calls_per_trial",
        "status": "fail",
        "value": 3,
        "limit": 2.5,
        "reason": EXPECTED_REASON,
        "condition": "llm_calls > 2.5",
        "trials": V2_TRIAL_IDS,
        "trial_count": 8,
        "more_trials": None,
    }


def test_added_rate_is_set_in_policy_and_compared_with_baseline(outputs):
    _, check = get_checks(outputs, "single_call_trials")
    assert (check["status"], check["value"], check["limit"]) == ("fail", 0, 1)
    assert check["reason"].startswith("0 of 8 trials made one call; against v1: -100.0 points")


@pytest.mark.parametrize("output_name", ["table", "markdown", "html", "junit", "/"])
def test_added_check_appears_in_each_format_and_on_overview(outputs, output_name):
    assert EXPECTED_REASON in outputs[output_name]


def test_added_check_appears_in_slack_message_if_it_blocks(outputs):
    assert "FAIL v2: 0 of 8 trials made one call" in outputs["slack"]


def test_added_check_highlights_its_signal_and_links_to_violating_trials(outputs):
    assert f'title="{EXPECTED_REASON}">$0.10</td>' in outputs["html"]
    assert "check=max_calls_per_trial" in outputs["/"]
    listed_ids = re.findall(r'href="/trial\?id=([^"]*)"', outputs["/trials?check=max_calls_per_trial"])
    assert sorted(listed_ids) == V2_TRIAL_IDS


def test_added_check_has_prometheus_samples(outputs):
    samples = {
        (sample.name, sample.labels.get("status")): sample.value
        for family in text_string_to_metric_families(outputs["/metrics"])
        for sample in family.samples
        if (sample.labels.get("check"), sample.labels.get("variant")) == ("max_calls_per_trial", "v2")
    }
    assert samples == {
        ("outcomegate_gate_check_value", None): 3,
        ("outcomegate_gate_check_limit", None): 2.5,
        ("outcomegate_gate_check_status", "pass"): 0,
        ("outcomegate_gate_check_status", "inconclusive"): 0,
        ("outcomegate_gate_check_status", "fail"): 1,
    }


def test_added_check_has_description_for_policy_reference(outputs):
    expected = "The maximum mean of a trial's model calls. Stage: `optimize`."
    assert outputs["descriptions"]["max_calls_per_trial"] == expected


def test_every_gate_field_has_description():
    assert read_field_descriptions(Gate).keys() == Gate.model_fields.keys()
