"""The `command` verifier."""

import json
from pathlib import Path

import pytest

from tests.support.server_process import wait_until
from tests.support.target_systems import observe_once


def run_script(directory, script, *argv, arguments=None, **settings):
    return observe_once(directory, arguments, type="command", command=["sh", "-c", script, "sh", *argv], **settings)


@pytest.mark.parametrize(
    ("script", "match_count"), [("exit 0", 1), ("exit 1", 0), ("exit 2", None), ("kill -9 $$", None)]
)
def test_command_verifier_maps_exit_code_to_match_count(tmp_path, script, match_count):
    assert run_script(tmp_path, script).match_count == match_count


def test_command_verifier_with_missing_program_is_unavailable(tmp_path):
    observation = observe_once(tmp_path, type="command", command=["./check.sh"])
    assert (observation.match_count, "./check.sh" in observation.detail) == (None, True)


def test_command_verifier_passes_shell_syntax_in_value_literally(tmp_path):
    order = "a b; touch made $(touch made) ${HOME} {trial_id} 'é\""
    script = 'printf "%s\\n" "$1" "$2" "$ORDER" "$OUTCOMEGATE_TRIAL_ID" > argv; cat > stdin'
    run_script(tmp_path, script, "{order}", "{{order}}", arguments={"order": order}, env={"ORDER": "{order}"})
    assert (tmp_path / "argv").read_text().splitlines() == [order, "{order}", order, "trial-1"]
    assert json.loads((tmp_path / "stdin").read_text())["order"] == order
    assert not (tmp_path / "made").exists()


def test_command_verifier_with_option_like_value_requires_double_dash(tmp_path):
    for argv, match_count in ((["{name}"], None), (["--", "{name}"], 0)):
        assert (
            observe_once(tmp_path, {"name": "--help"}, type="command", command=["cat", *argv]).match_count
            == match_count
        )


def test_command_verifier_masks_secrets_in_output(tmp_path, monkeypatch):
    for name, value in {"NAMED": "hunter2", "SHOP_API_KEY": "swordfish", "OUTCOMEGATE_TOKEN": "admin-1"}.items():
        monkeypatch.setenv(name, value)
    observation = run_script(
        tmp_path, 'echo first; echo "[$1] [$SHOP_API_KEY] [$OUTCOMEGATE_TOKEN]" >&2; exit 1', "${NAMED}"
    )
    assert observation.detail == "exit 1: [***] [***] []"


def test_command_verifier_on_timeout_kills_child_processes(tmp_path):
    assert run_script(tmp_path, "sleep 600 & echo $! > child; wait", timeout="1s").detail == "timed out after 1s"
    status = Path(f"/proc/{(tmp_path / 'child').read_text().strip()}/status")
    wait_until(lambda: not status.exists() or "zombie" in status.read_text())
