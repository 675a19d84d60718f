"""Fixtures for the gate's tests."""

import pytest

from tests.support.harness import CUSTOM_PRICE_POLICY


@pytest.fixture
def run_gate(populated_store):
    """A function that returns the report on the module's store, with `settings` as the lines of `[gate]`."""

    def run_with_settings(settings="", **selection):
        populated_store.use_policy(f"{CUSTOM_PRICE_POLICY}\n[gate]\n{settings}")
        return populated_store.run_gate(**selection)

    return run_with_settings
