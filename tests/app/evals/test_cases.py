"""Parsing and validation of case files."""

import json
import re

import pytest

from outcomegate.app.evals.cases import read_tasks
from outcomegate.core.errors import UserError
from tests.support.harness import REPOSITORY


@pytest.fixture
def parse_cases(tmp_path):
    def write_and_read(content, name="case.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_tasks([tmp_path / name])

    return write_and_read


CASE = {"id": "café", "prompt": "Fix it", "runs": 2, "checks": ["true"]}
CASE_YAML = "id: café\nprompt: Fix it\nruns: 2\nchecks:\n  - true\n"


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (json.dumps(CASE, ensure_ascii=False).encode("utf-8-sig"), "a.JSON"),
        (json.dumps(CASE, indent="\t").encode("utf-16"), "a.json"),
        (json.dumps([CASE | {"runs": "2", "setup": None, "description": "note"}]), "a.json"),
        (json.dumps({"runs": 2.0, "cases": [{"id": "café", "prompt": "Fix it", "checks": "true"}]}), "a.json"),
        (f"\n{json.dumps(CASE)}\r\n\r\n", "a.jsonl"),
        (CASE_YAML.replace("\n", "\r\n").encode("utf-8-sig"), "a.yml"),
        (CASE_YAML.encode("utf-16"), "a.yaml"),
        (f"# note\n---\n{CASE_YAML}setup:\n---\n", "a.yaml"),
    ],
)
def test_read_tasks_returns_same_task_for_every_format_and_encoding(parse_cases, content, name):
    (task,) = parse_cases(content, name)
    assert (task.id, task.prompt, task.runs, [grader.cmd for grader in task.graders]) == ("café", "Fix it", 2, ["true"])


@pytest.mark.parametrize("source_text", ["007", "1.10", "12", "no", "2027-01-31", "1e3", "12:30", "0x1f"])
def test_read_tasks_preserves_source_text_of_id(parse_cases, source_text):
    assert parse_cases(f"id: {source_text}\nprompt: x")[0].id == source_text


def test_read_tasks_preserves_json_types_of_expected_arguments(parse_cases):
    (task,) = parse_cases(
        "id: a\nprompt: x\nexpected_tools:\n- {name: b, args: {day: 2024-05-20, insured: no, sum: 2.50}}"
    )
    assert task.graders[0].expected_tools[0].arguments == {"day": "2024-05-20", "insured": "no", "sum": 2.5}


def test_read_tasks_expands_short_form_with_defaults(parse_cases):
    (task,) = parse_cases(
        "id: a\nprompt: x\nchecks: [one, two]\nrubric: [Concise]\nforbidden: [Rude]\nexpected_tools: [read]"
    )
    assert task.runs == 3
    graders = [(grader.name, grader.critical) for grader in task.graders]
    assert graders == [("shell", True), ("shell-2", True), ("judge", False), ("trajectory", True)]
    assert (task.graders[2].rubric, task.graders[2].forbidden, task.graders[2].threshold) == (
        ["Concise"],
        ["Rude"],
        0.7,
    )


def test_read_tasks_expands_both_forms_of_trigger_case(parse_cases):
    tasks = parse_cases("""
- {skill: pdf, positives: [a, a], negatives: [b]}
- {prompt: c, expected_skill: sheets, forbidden_skill: pdf}
- {prompt: d, expected_skill: null}
""")
    assert [(task.prompt, task.runs, task.expected_skills, task.forbidden_skills) for task in tasks] == [
        ("a", 1, ["pdf"], []),
        ("a", 1, ["pdf"], []),
        ("b", 1, [], ["pdf"]),
        ("c", 1, ["sheets"], ["pdf"]),
        ("d", 1, [], ["pdf", "sheets"]),
    ]
    assert len({task.id for task in tasks}) == 5


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "the file contains no case"),
        ("only text", "expected keys and values"),
        ("id: a", "prompt: the key is missing"),
        ("id: a\nprompt: ' '", "prompt: the value is empty"),
        ("id: a\npromt: x", "unknown key 'promt'; the nearest valid one is 'prompt'"),
        ("id: a\nprompt: Fix: it", "not valid YAML at line 2"),
        ("id: a\nprompt: x\nprompt: y", "duplicate key 'prompt'"),
        ("id: a\nprompt: x\nruns: 0", "runs: Input should be greater than 0"),
        ("id: a\nprompt: x\nruns: true", "runs: expected a number"),
        ("id: a\nprompt: x\nfixture: gone", "fixture: there is no directory 'gone'"),
        ("id: a\nprompt: x\nrubric:\n- Tone: polite", "rubric[1]: expected text"),
        ("id: a\nprompt: x\ngraders: [{cmd: x}]", "graders[1]: type is missing"),
        ("id: a\nprompt: x\ngraders: [{type: shel}]", "graders[1]: the type 'shel' is not one of"),
        ("id: a\nprompt: x\ngraders: [{type: shell}]", "cmd: the key is missing"),
        ("id: a\nprompt: x\ngraders: [{type: forbidden, pattern: 'skip('}]", "is not a regular expression"),
        ("id: a\nprompt: x\ngraders: [{type: judge}]", "a judge requires rubric"),
        ("id: a\nprompt: x\ngraders: [{type: judge, rubric: x, threshold: 7}]", "threshold: Input should be less"),
        ("id: a\nprompt: x\ngraders: [{type: trajectory}]", "requires expected_tools"),
        ("id: a\nprompt: x\ngraders: [&g {type: shell, cmd: x, name: n}, *g]", "the name 'n' is already used"),
        ("- {id: a, prompt: x}\n- {id: a, prompt: y}", "the id 'a' is already used"),
        ("- {id: a, prompt: x}\n- {id: b}", "case 2: prompt"),
        ("id: a\nprompt: x\nchecks:\n- ! grep TODO a.py", "line 4: put quotes around text that begins with !"),
        ('id: a\nprompt: x\ngraders: [{type: Forbidden, pattern: "\\bskip"}]', "the value contains a backspace"),
        ("id:\u00a0a\nprompt: x", "no-break space"),
        ("id: a\nprompt: x\nchecks:\n\t- one", "use spaces, not tabs"),
        ("skill: a", "requires positives or negatives"),
        ("skill: a\npositives: [x]\nnegatives: [x]", "both a positive and a negative"),
        ('id: a\nprompt: "x\\0"', "NUL"),
        pytest.param(f"id: a\nprompt: {'x' * 130_000}", "over 120,000 bytes", id="long"),
        ("id: !!python/name:os.system\nprompt: x", "not valid YAML at line 1"),
        ("id: café\nprompt: x".encode("cp1252"), "not text in UTF-8"),
    ],
)
def test_read_tasks_reports_file_and_cause_of_invalid_case(parse_cases, content, expected_message):
    with pytest.raises(UserError, match=f"case.yaml: .*{re.escape(expected_message)}"):
        parse_cases(content)


def test_read_tasks_rejects_json_array_in_json_lines_file(parse_cases):
    with pytest.raises(UserError, match=r"one JSON array.*\.json"):
        parse_cases(json.dumps([CASE], indent=1), "cases.jsonl")


def test_read_tasks_reports_position_of_json_syntax_error(parse_cases):
    with pytest.raises(UserError, match=r"not valid JSON at line 2, column 15: Illegal trailing comma"):
        parse_cases('{"id": "a",\n "prompt": "x",\n}', "case.json")


def test_read_tasks_accepts_every_documented_case(parse_cases):
    blocks = re.findall(r"```yaml\n(.*?)```", (REPOSITORY / "docs" / "cases.md").read_text(), re.DOTALL)
    fixtures = str(REPOSITORY / "examples" / "evals" / "fixtures")
    assert [len(parse_cases(block.replace("../fixtures", fixtures))) for block in blocks] == [1, 1, 2, 2]
