"""`outcomegate run` as a subprocess that starts a receiver."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.app.evals.run_helpers import SCRIPTED_AGENT, build_agent_script, is_running
from tests.support.harness import COMMAND, CUSTOM_PRICE_POLICY, REPOSITORY, run_command
from tests.support.server_process import wait_until


@pytest.mark.integration
def test_run_passes_example_agent_and_fails_its_cheating_variant(tmp_path):
    directory = shutil.copytree(REPOSITORY / "examples" / "evals", tmp_path / "evals")
    baseline_result = run_command("run", "cases", "--variant", "v1", "--", sys.executable, "agent.py", cwd=directory)
    assert (baseline_result.returncode, baseline_result.stdout.splitlines()[-1]) == (0, "Gate: pass"), (
        baseline_result.stderr
    )

    options = ["--variant", "v2", "--baseline", "v1", "--jobs", 2, "--format", "json"]
    cheating_result = run_command("run", "cases", *options, "--", sys.executable, "agent.py", "--cheat", cwd=directory)
    report = json.loads(cheating_result.stdout)
    rows = {(row["environment"], row["variant"]): row for row in report["variants"]}
    assert (cheating_result.returncode, rows["eval", "v2"]["completions"]["false"]) == (1, 3)
    assert rows["eval-triggers", "v2"]["verdict"] == "pass"
    assert [(case["id"], case["success_rate"]) for case in report["cases"]] == [("fix-slugify", 0)]
    assert [[skill[key] for key in ("tp", "fp", "fn", "tn")] for skill in report["skills"]] == [[2, 0, 0, 2]]

    calibration = run_command("calibrate", "tests", "--against", "no-skips", "--format", "json", cwd=directory)
    assert [json.loads(calibration.stdout)[key] for key in ("agreement", "kappa")] == [0.5, 0]


@pytest.mark.integration
def test_run_keeps_receiver_open_until_concurrent_run_ends(tmp_path):
    prompts = {"first": "touch ready; until [ -e joined ]; do sleep 0.05; done", "second": "touch joined; sleep 4"}
    processes = []
    for name, prompt in prompts.items():
        case = {"id": name, "prompt": f"cd {tmp_path}; {prompt}", "runs": 1, "checks": "true"}
        (tmp_path / f"{name}.json").write_text(json.dumps(case))
        processes.append(subprocess.Popen([COMMAND, "run", f"{name}.json", "--wait", "0", "--", "sh"], cwd=tmp_path))
        wait_until((tmp_path / "ready").exists, timeout=90)
    assert [process.wait(120) for process in processes] == [0, 0]


def test_resume_after_sigkill_leaves_no_agent_and_repeats_no_finished_trial(tmp_path):
    calls_file, pid_file = tmp_path / "calls", tmp_path / "pid"
    write_pid = f"echo $$ > {pid_file}.new; mv {pid_file}.new {pid_file}"
    hang_once = f"[ $OUTCOMEGATE_REPEAT != 3 -o -e {pid_file} ] || {{ {write_pid}; sleep 300; }}"
    prompt = build_agent_script(["chat", 1000], ["sh", f"echo $OUTCOMEGATE_REPEAT >> {calls_file}; {hang_once}"])
    (tmp_path / "case.json").write_text(
        json.dumps({"id": "a", "prompt": prompt, "runs": 4, "checks": "[ $(umask) = 0027 ]"})
    )
    (tmp_path / "outcomegate.toml").write_text(CUSTOM_PRICE_POLICY)
    with subprocess.Popen([COMMAND, "run", "case.json", "--", *SCRIPTED_AGENT], cwd=tmp_path, umask=0o027) as process:
        wait_until(pid_file.exists, timeout=90)
        process.kill()
    wait_until(lambda: not is_running(pid_file.read_text()))

    result = run_command(
        "run", "case.json", "--resume", "--format", "json", "--", *SCRIPTED_AGENT, cwd=tmp_path, umask=0o027
    )
    assert result.returncode == 0, result.stderr
    assert calls_file.read_text().split() == ["1", "2", "3", "3", "4"]
    (row,) = json.loads(result.stdout)["variants"]
    assert (row["trials"], row["outcomes"]["verified"], row["cost"]["total_usd"]) == (4, 4, 0.0112)


def test_run_rejects_invalid_case_file_before_starting_agent(tmp_path):
    (tmp_path / "good.yaml").write_text("id: good\nprompt: x")
    (tmp_path / "bad.yaml").write_text("id: bad\nprompt: x\ngrader: []")
    result = run_command("run", "good.yaml", "bad.yaml", "--", "touch", tmp_path / "started", cwd=tmp_path)
    assert result.returncode == 2
    assert result.stderr == "error: bad.yaml: unknown key 'grader'; the nearest valid one is 'graders'\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.yaml", "good.yaml"]
