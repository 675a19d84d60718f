"""Runs the manual's examples, resolves its links, and compares its reference sections with the code."""

import os
import re
import shlex
import shutil
import subprocess
from contextlib import closing
from itertools import groupby
from pathlib import Path
from textwrap import dedent

import pytest
from typer.main import get_command

from outcomegate.analyzer.models.catalog import VIEWS, parse_view_comments
from outcomegate.app.cli.main import build_cli
from outcomegate.app.demo.run import run_demo_server
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.core.config.loading import read_policy
from tests.support.harness import COMMAND, REPOSITORY, Harness
from tests.support.reference import BLOCK_GENERATORS, DOCS_DIRECTORY, generate_page, iterate_commands
from tests.support.server_process import run_server_process

PAGES = {
    path: path.read_text(encoding="utf-8")
    for pattern in ("README.md", "CHANGELOG.md", "docs/*.md", "deploy/**/*.md", "examples/README.md")
    for path in sorted(REPOSITORY.glob(pattern))
}
TUTORIAL = DOCS_DIRECTORY / "tutorial.md"
CODE_BLOCK = re.compile(r"^( *)```(?P<language>\w*)\n(?P<code>.*?)^\1```$", re.MULTILINE | re.DOTALL)
CLI = get_command(build_cli())
COMMANDS = {" ".join(path): command for path, command in iterate_commands(CLI)}


def parametrize_blocks(language, excluded_page=None):
    """Return a decorator that runs a test on each code block in `language`."""
    blocks = [
        pytest.param(dedent(match["code"]), id=f"{path.name}:{text.count('\n', 0, match.start()) + 1}")
        for path, text in PAGES.items()
        for match in CODE_BLOCK.finditer(text)
        if match["language"] == language and path != excluded_page
    ]
    return pytest.mark.parametrize("block", blocks)


def parse_invocations(script):
    """Yield the arguments of each simple command in `script` that runs `outcomegate`."""
    for line in re.findall(r"""(?:"[^"]*"|'[^']*'|#[^\n]*|[^\n])+""", script.replace("\\\n", " ")):
        if "outcomegate " not in line:
            continue
        lexer = shlex.shlex(re.sub(r" \d>", " >", line), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        for _, tokens in groupby(lexer, lambda token: token != "" and set(token) <= set("();<>|&")):
            tokens = list(tokens)
            while tokens and re.match(r"\w+=", tokens[0]):
                tokens.pop(0)
            if tokens and Path(tokens[0]).name == "outcomegate" and len(tokens) > 1:
                yield tokens[1:]


def assert_console_output(block, working_directory, **variables):
    """Run each `$` command of `block` and compare its output, ignoring whitespace. `...` matches any text."""
    environment = os.environ | variables | {"PATH": f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"}
    examples = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE)
    assert examples
    for command, expected in examples:
        result = subprocess.run(
            ["bash", "-c", f"exec 2>&1; {command}"],
            cwd=working_directory,
            env=environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        pattern = ".*".join(re.escape(" ".join(fragment.split())) for fragment in expected.split("..."))
        assert re.fullmatch(pattern, " ".join(result.stdout.split())), f"$ {command}\n{result.stdout}"
        assert result.returncode in (0, 1, 3), f"$ {command}\n{result.stdout}"


def extract_anchors(text):
    """Return the URL fragments that GitHub assigns to the headings in `text`."""
    headings = re.findall(r"^#+ (.+)", CODE_BLOCK.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    with run_demo_server(directory):
        return directory


@pytest.fixture(scope="module")
def demo_store(demo_directory, tmp_path_factory):
    directory = shutil.copytree(demo_directory, tmp_path_factory.mktemp("open") / "demo")
    with closing(Workspace(directory / "outcomegate.duckdb")) as workspace:
        yield Harness(workspace, (directory / "outcomegate.toml").read_text())


@parametrize_blocks("toml")
def test_toml_example_is_valid_policy(block, tmp_path):
    (path := tmp_path / "outcomegate.toml").write_text(block, encoding="utf-8")
    assert read_policy(path).model_fields_set


@parametrize_blocks("sql")
def test_sql_example_runs_on_demo_store(block, demo_store):
    assert demo_store.backend.run_sql(block).column_names


@parametrize_blocks("python")
def test_python_example_compiles(block):
    assert compile(block, "example", "exec").co_names


@parametrize_blocks("sh")
def test_shell_example_has_valid_arguments(block):
    for arguments in parse_invocations(block):
        command = CLI
        while hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
            command = command.commands[arguments.pop(0)]
        if "--help" not in arguments:
            command.make_context(command.name, arguments)


@parametrize_blocks("console", excluded_page=TUTORIAL)
def test_console_example_prints_documented_output(block, demo_directory, tmp_path):
    assert_console_output(block, shutil.copytree(demo_directory, tmp_path / "demo"))


def test_tutorial_run_in_order_prints_documented_output(tmp_path):
    """The server uses free ports, so this test starts it instead of running the tutorial's `sh` block."""
    directory = shutil.copytree(REPOSITORY / "examples" / "tutorial", tmp_path / "tutorial")
    with run_server_process(directory / "outcomegate.duckdb", cwd=directory) as server:
        for match in CODE_BLOCK.finditer(PAGES[TUTORIAL]):
            if match["language"] == "toml":
                (directory / "outcomegate.toml").write_text(match["code"], encoding="utf-8")
            elif match["language"] == "console":
                assert_console_output(match["code"], directory, OTEL_EXPORTER_OTLP_ENDPOINT=server.url)
        verdicts = {row["variant"]: row["verdict"] for row in server.get_report()["variants"]}
    assert verdicts == {"v1": "fail", "v2": "pass"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_page_has_no_broken_link(page):
    broken_links = []
    for name, anchor in re.findall(r"\]\((?![a-z]+:)([^)#]*)#?([^)]*)\)", CODE_BLOCK.sub("", PAGES[page])):
        target = (page.parent / name).resolve() if name else page
        if not target.exists() or (anchor and anchor not in extract_anchors(target.read_text(encoding="utf-8"))):
            broken_links.append(f"{name}#{anchor}")
    assert broken_links == []


def test_readme_links_to_every_page():
    readme = PAGES[REPOSITORY / "README.md"]
    assert [path.name for path in DOCS_DIRECTORY.glob("*.md") if f"(docs/{path.name})" not in readme] == []


@pytest.mark.parametrize("name", BLOCK_GENERATORS)
def test_generated_page_matches_code(name):
    assert PAGES[DOCS_DIRECTORY / name] == generate_page(name), "run `make docs`"


@pytest.mark.parametrize("name", COMMANDS)
def test_command_and_its_parameters_have_help(name):
    command = COMMANDS[name]
    assert command.help
    assert [parameter.name for parameter in command.params if not (parameter.help or parameter.hidden)] == []


@pytest.mark.parametrize("view", VIEWS)
def test_view_has_comment_for_every_column(view, demo_store):
    assert list(parse_view_comments(view)[1]) == demo_store.backend.run_sql(f"from {view} limit 0").column_names


def test_manual_mentions_every_environment_variable_in_source():
    pattern = re.compile(r"\bOUTCOMEGATE_[A-Z_]*[A-Z]\b")
    source = "\n".join(path.read_text(encoding="utf-8") for path in REPOSITORY.glob("[!.]*/outcomegate/**/*.py"))
    variables = set(pattern.findall(source))
    assert "OUTCOMEGATE_DB" in variables
    assert variables - set(pattern.findall("\n".join(PAGES.values()))) == set()
