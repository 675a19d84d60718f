"""Loading the policy file."""

import pytest

from outcomegate.core.config.loading import read_policy
from outcomegate.core.errors import UserError

VALID_POLICY = '[tools]\nread_only = ["café_*"]\n\n[gate]\nmax_cost_per_verified_outcome_usd = 0.60\n'


def write_and_read_policy(directory, content):
    (directory / "policy.toml").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_policy(directory / "policy.toml")


@pytest.mark.parametrize(
    "text",
    [VALID_POLICY, "\ufeff" + VALID_POLICY.replace("\n", "\r\n"), VALID_POLICY.replace("\n", "\r"), VALID_POLICY[:-1]],
)
def test_read_policy_accepts_byte_order_mark_and_any_line_ending(tmp_path, text):
    policy = write_and_read_policy(tmp_path, text)
    assert (policy.tools.read_only, policy.gate.max_cost_per_verified_outcome_usd) == (["café_*"], 0.6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (VALID_POLICY.encode("cp1252"), "line 2: not text in UTF-8; save the file as UTF-8"),
        (VALID_POLICY.replace("0.60", "0,60"), "line 5.*decimal point"),
        (VALID_POLICY.replace("0.60", "$0.60"), "line 5.*dollar sign"),
        (VALID_POLICY.replace("0.60", '"0.60"'), "gate.max_cost_per_verified_outcome_usd"),
        (VALID_POLICY.replace("= 0.60", "=\u00a00.60"), "line 5.*no-break"),
        (VALID_POLICY.replace('"café_*"', "\u201ccafé\u201d"), "line 2.*straight quotes"),
        (VALID_POLICY.replace("[gate]", "[Gate]"), "'Gate'; the nearest valid one is 'gate'"),
        (VALID_POLICY.replace("read_only", "Read-Only"), "tools: .*nearest valid one is 'read_only'"),
        (f"```toml\n{VALID_POLICY}```", "line 1.*code fence"),
        ("[trials]\nidle = 30m\n", "line 2.*in quotes"),
        ('[[prices]]\nmodel = "m"\ninput = "2"\noutput = 1\n', r"prices\[1\].input: .*without quotes"),
    ],
)
def test_read_policy_reports_location_and_hint_for_invalid_file(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        write_and_read_policy(tmp_path, content)
