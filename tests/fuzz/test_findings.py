"""Replays the fuzz seeds and the inputs saved in `findings/`."""

import pytest

from tests.fuzz.targets import FINDINGS, TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_fuzz_target_raises_no_unexpected_error_for_seeds_and_findings(name):
    target, build_seeds = TARGETS[name]
    for data in (*build_seeds(), *(path.read_bytes() for path in FINDINGS.glob(f"{name}-*"))):
        target(data)
