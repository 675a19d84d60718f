"""Prints as JSON each output of the gate for two variants: `python -m ...collect_outputs DIRECTORY POLICY`.

It runs in a subprocess, so that a test can replace the product's source. Trials of v1 make 1 model call, and of v2, 3.
"""

import json
import sys
from pathlib import Path

import httpx

from outcomegate.analyzer.reports.render import FORMAT_SUFFIXES, render_report
from outcomegate.analyzer.reports.slack import build_slack_message
from outcomegate.core.config.field_descriptions import read_field_descriptions
from outcomegate.core.config.gate import Gate
from tests.support.shop import insert_issued_report, run_shop_server
from tests.support.trials import TrialBuilder

PAGE_PATHS = ("/", "/trials?check=max_calls_per_trial", "/metrics")


def collect_outputs(directory, policy):
    with run_shop_server(directory, policy) as (server, store):
        trials = TrialBuilder().add_trials("v1", "v" * 8, tasks=range(8))
        trials.add_trials("v2", "v" * 8, tasks=range(8), calls=3).write_to(store)
        insert_issued_report(store, "yearly")
        report = store.run_gate(baseline="v1")
        headers = {"Authorization": f"Bearer {server.access.admin_token}"}
        with httpx.Client(base_url=server.server_info.url, headers=headers, trust_env=False, timeout=60) as client:
            pages = {path: client.get(path).raise_for_status().text for path in PAGE_PATHS}
    return {
        **pages,
        **{name: render_report(report, name) for name in FORMAT_SUFFIXES},
        "slack": json.dumps(build_slack_message(report)),
        "descriptions": read_field_descriptions(Gate),
    }


if __name__ == "__main__":
    print(json.dumps(collect_outputs(Path(sys.argv[1]), sys.argv[2])))
