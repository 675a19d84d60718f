"""The Hypothesis profile, environment isolation and fixtures that all tests share."""

import os
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from outcomegate.app.runtime.workspace import Workspace
from outcomegate.app.server.serve import ListenAddress, run_server
from tests.support.harness import CUSTOM_PRICE_POLICY, Harness, parse_policy

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith(("OUTCOMEGATE_", "OTEL_"))]:
    del os.environ[name]


@pytest.fixture
def store(tmp_path):
    """A harness for `outcomegate.duckdb` in the test's temporary directory."""
    with closing(Workspace(tmp_path / "outcomegate.duckdb")) as workspace:
        yield Harness(workspace)


@pytest.fixture(scope="module")
def module_store(tmp_path_factory):
    """A harness for a store that the tests of one module share."""
    with closing(Workspace(tmp_path_factory.mktemp("store") / "outcomegate.duckdb")) as workspace:
        yield Harness(workspace)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The context of a server on free ports, shared by one module. `Harness(server.workspace)` reads its store."""
    with run_server(
        tmp_path_factory.mktemp("served") / "outcomegate.duckdb", parse_policy(CUSTOM_PRICE_POLICY), ListenAddress()
    ) as context:
        yield context
