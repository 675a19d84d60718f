"""The `evidence add` command."""

from tests.support.cli import invoke_cli
from tests.support.harness import Harness, run_command


def test_evidence_add_is_atomic_and_idempotent_across_files(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sheet.csv").write_text("Run;Result;Notes\n007;PASS;x\n")
    (tmp_path / "tests.xml").write_text('<testsuite><testcase name="a"><failure/></testcase></testsuite>')
    arguments = ("evidence", "add", "--db", server.workspace.store.path)
    arguments += ("--map", "trial_id=Run", "--map", "Result=status")
    arguments += ("--trial", "008", "--verifier", "qa", "sheet.csv", "tests.xml")

    result = run_command(*arguments, "-", cwd=tmp_path, input="run,result\n1,pass\n2,maybe\n")
    assert (result.returncode, "-: line 3: status is 'maybe'" in result.stderr) == (2, True)
    assert "not evidence fields: 'Notes'\nEvidence: 2 added, 0 already stored." in invoke_cli(*arguments).stderr
    assert "0 added, 2 already stored" in invoke_cli(*arguments).stderr
    assert Harness(server.workspace).query_rows("select trial_id, status, verifier from evidence order by 1") == [
        {"trial_id": "007", "status": "verified", "verifier": "qa"},
        {"trial_id": "008", "status": "failed", "verifier": "qa"},
    ]
