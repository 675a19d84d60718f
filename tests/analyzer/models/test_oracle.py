"""The SQL models agree with a Python oracle on random datasets, in any ingest order."""

from collections import Counter
from operator import attrgetter
from random import Random

import pytest

from tests.support.datasets.generator import generate_dataset
from tests.support.datasets.oracle import POLICY, Oracle
from tests.support.datasets.telemetry import ingest_in_batches


@pytest.mark.parametrize(("seed", "batch_count", "required_verifiers"), [(1, 1, []), (2, 3, ["audit"]), (3, 5, [])])
def test_models_on_random_dataset_match_oracle(store, seed, batch_count, required_verifiers):
    dataset = generate_dataset(seed, trial_count=300)
    store.use_policy(f"gate.require_verifiers = {required_verifiers}\n{POLICY}")
    for _ in ingest_in_batches(store, dataset, Random(seed), batch_count):
        trials = {trial["trial_id"]: trial for trial in store.query_rows("from trials")}
    oracle = Oracle(dataset, required_verifiers)

    assert trials.keys() == oracle.trials.keys()
    mismatches = [
        (name, column, trials[name][column], expected_value)
        for name, expected in oracle.trials.items()
        for column, expected_value in expected.items()
        if trials[name][column] != pytest.approx(expected_value)
    ]
    assert mismatches == []

    effects = Counter(
        tuple(row.values()) for row in store.query_rows("select trial_id, tool, status, attempts from effects")
    )
    assert effects == Counter(
        (name, effect.calls[0].tool, effect.compute_status(), len(effect.calls))
        for name, expected in oracle.effects.items()
        for effect in expected
    )

    report, expected = store.run_gate(), oracle.compute_report_metrics()
    assert {(row.service, row.variant) for row in report.variants} == expected.keys()
    for row in report.variants:
        expected_metrics = expected[row.service, row.variant]
        assert {path: attrgetter(path)(row) for path in expected_metrics} == pytest.approx(expected_metrics)
    identity_fields = ("trial_id", "span_id", "tool_call_id", "idempotency_key", "verifier")
    assert report.unmatched_evidence == len({tuple(map(record.get, identity_fields)) for record in oracle.unmatched})
