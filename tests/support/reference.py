"""Generates the manual's reference sections from the code. `make docs` runs this module to write them."""

import json
import re
from datetime import date, timedelta
from types import NoneType, UnionType
from typing import Annotated, Literal, get_args, get_origin

from typer.main import get_command

from outcomegate.analyzer.gate.report import Report
from outcomegate.analyzer.models.catalog import VIEWS, parse_view_comments
from outcomegate.app.cli.main import build_cli
from outcomegate.core.config.field_descriptions import read_field_descriptions
from outcomegate.core.config.loading import Policy
from outcomegate.core.config.section import Section
from outcomegate.core.config.verifiers import VERIFIER_TYPES, Verifier
from tests.support.harness import REPOSITORY

DOCS_DIRECTORY = REPOSITORY / "docs"
GENERATED_MARKER = "<!-- `make docs` generates the rest of this page from the code. -->\n"
TYPE_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean", date: "date", timedelta: "duration"}
DURATION_UNITS = {
    "d": timedelta(days=1),
    "h": timedelta(hours=1),
    "min": timedelta(minutes=1),
    "s": timedelta(seconds=1),
}
COMMON_OPTIONS = ("db", "config", "url")


def format_table(header, rows):
    """Return a Markdown table. Outside code spans, characters that Markdown would interpret are escaped."""

    def escape_text(text):
        text = re.sub(r"(`[^`]*`)|([<*$])", lambda match: match[1] or f"\\{match[2]}", " ".join(text.split()))
        return text.replace("|", "\\|")

    lines = [f"| {' | '.join(map(escape_text, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def iterate_commands(group, path=()):
    """Yield the names and the command object of each command under `group`, in the order of `--help`."""
    for name, command in getattr(group, "commands", {}).items():
        yield (*path, name), command
        yield from iterate_commands(command, (*path, name))


def describe_parameter(parameter, command):
    """Return the syntax and the help text of `parameter`, as `--help` prints them."""
    syntax, help_text = parameter.get_help_record(command.context_class(command))
    return f"`{syntax}`", help_text


def generate_command_reference():
    """Return a table of the common options, then a section for each command."""
    commands = dict(iterate_commands(get_command(build_cli())))
    gate = commands["gate",]
    common_rows = [describe_parameter(option, gate) for option in gate.params if option.name in COMMON_OPTIONS]
    blocks = ["## Common options", format_table(("Option", "Description"), common_rows)]
    for path, command in commands.items():
        name = " ".join(path)
        usage = " ".join(command.collect_usage_pieces(command.context_class(command)))
        rows = [describe_parameter(parameter, command) for parameter in command.params if not parameter.hidden]
        blocks += [f"## `{name}`", f"```text\noutcomegate {name} {usage}\n```", command.help]
        if specific_rows := [row for row in rows if row not in common_rows]:
            blocks.append(format_table(("Parameter", "Description"), specific_rows))
        if common_names := [f"{row[0].split()[0]}`" for row in rows if row in common_rows]:
            blocks.append(f"[Common options](#common-options): {', '.join(common_names)}.")
    return blocks


def format_type(annotation):
    """Return the TOML type that `annotation` accepts."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return format_type(arguments[0])
    if origin is Literal:
        return ", ".join(f'`"{value}"`' for value in arguments)
    if origin is UnionType:
        return " or ".join(format_type(argument) for argument in arguments if argument is not NoneType)
    if origin in (list, dict):
        item_type = format_type(arguments[-1])
        return f"{'list' if origin is list else 'table'} of {item_type}{'s' if item_type.isalpha() else ''}"
    return "table" if issubclass(annotation, Section) else TYPE_NAMES[annotation]


def format_default(field):
    """Return the default of `field` in TOML syntax, "required", or "" if the default is unset or empty."""
    default = field.default
    if field.is_required():
        return "required"
    if default in (None, [], {}) or isinstance(default, Section):
        return ""
    if isinstance(default, timedelta):
        unit = next(unit for unit, size in DURATION_UNITS.items() if not default % size)
        default = f"{default // DURATION_UNITS[unit]}{unit}" if default else 0
    return f"`{json.dumps(default)}`"


def format_key_table(section_class, keys=None):
    """Return the table of `keys`, by default all keys of `section_class`."""
    descriptions, fields = read_field_descriptions(section_class), section_class.model_fields
    rows = [
        (f"`{key}`", format_type(fields[key].annotation), format_default(fields[key]), descriptions[key])
        for key in keys or fields
    ]
    return format_table(("Key", "Type", "Default", "Description"), rows)


def find_section_class(annotation):
    """Return the `Section` subclass within `annotation`, or None."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(find_section_class, get_args(annotation))), None)


def generate_policy_reference():
    """Return a section for each top-level key of the policy, and a subsection for each verifier type."""
    blocks, descriptions = [], read_field_descriptions(Policy)
    for key, field in sorted(Policy.model_fields.items()):
        section_class = find_section_class(field.annotation)
        origin = get_origin(field.annotation)
        header = f"[[{key}]]" if origin is list else f"[{key}.NAME]" if origin is dict and section_class else f"[{key}]"
        blocks += [f"## `{header}`", descriptions[key]]
        if section_class:
            blocks.append(format_key_table(section_class))
        if section_class is Verifier:
            for name, (settings_class, _) in VERIFIER_TYPES.items():
                keys = list(settings_class.__annotations__)
                blocks += [f'### `type = "{name}"`', format_key_table(settings_class, keys)]
    return blocks


def generate_view_reference():
    """Return a section for each SQL view, with its grain and its column comments."""
    blocks = []
    for view in VIEWS:
        grain, comments = parse_view_comments(view)
        rows = [(f"`{column}`", comment) for column, comment in comments.items()]
        blocks += [f"### {view}", grain, format_table(("Column", "Description"), rows)]
    return blocks


BLOCK_GENERATORS = {
    "commands.md": generate_command_reference,
    "policy.md": generate_policy_reference,
    "sql.md": generate_view_reference,
}


def generate_page(name):
    """Return the expected text of the page `name`: its existing introduction, followed by the generated blocks."""
    introduction, _ = (DOCS_DIRECTORY / name).read_text(encoding="utf-8").split(GENERATED_MARKER)
    return "\n".join([introduction + GENERATED_MARKER, *(f"{block}\n" for block in BLOCK_GENERATORS[name]())])


if __name__ == "__main__":
    for page_name in BLOCK_GENERATORS:
        (DOCS_DIRECTORY / page_name).write_text(generate_page(page_name), encoding="utf-8")
    schema = Report.model_json_schema(mode="serialization")
    (DOCS_DIRECTORY / "report.schema.json").write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")
