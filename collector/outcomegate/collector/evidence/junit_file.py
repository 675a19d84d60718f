"""Parses JUnit XML as evidence: each test is a verifier of the trial in its properties."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import pyarrow as pa
import pyarrow.compute as pc

from outcomegate.collector.evidence.junit_results import collect_results
from outcomegate.collector.evidence.records import build_evidence_table
from outcomegate.collector.evidence.times import add_margins
from outcomegate.collector.evidence.validation import Notation
from outcomegate.core.errors import UserError

_STATUSES_BY_SEVERITY = ("failed", "unavailable", "verified")
_MAX_DETAIL_LENGTH = 500


def read_junit(
    content: bytes, defaults: Mapping[str, str], notation: Notation, encoding: str | None = None
) -> pa.Table:
    """Return the records in `content`. Tests with the same trial and verifier merge into the most severe one."""
    root, line_numbers = _parse_xml(content, encoding)
    if root.tag not in ("testsuites", "testsuite"):
        raise UserError(f"line {line_numbers[root]}: the XML is not a JUnit report: it starts with <{root.tag}>")
    results = collect_results(root, dict(defaults))
    records = []
    for result in results:
        name = "::".join(filter(None, (result.element.get("classname"), result.element.get("name")))) or "junit"
        location = f"line {line_numbers[result.element]}"
        if not result.get_trial_id():
            raise UserError(f"{location}: {name} has no property outcomegate.trial.id; add it, or use --trial")
        detail = f"{name}: {result.message}"[:_MAX_DETAIL_LENGTH]
        records.append((location, {"verifier": name, **result.fields, "status": result.status, "detail": detail}))
    table = build_evidence_table(records, notation)
    durations = pa.array([result.duration for result in results], pa.duration("us"))
    return _merge_tests(table, add_margins(table["latest_observed_at"], durations))


def _merge_tests(tests: pa.Table, end_times: pa.ChunkedArray) -> pa.Table:
    """Return the first worst test of each trial and verifier, with the last of their `end_times`."""
    keys = ["trial_id", "trace_id", "verifier"]
    rank = pc.index_in(tests["status"], pa.array(_STATUSES_BY_SEVERITY))
    ranked = tests.select(keys).append_column("rank", rank).append_column("end_time", end_times)
    ranked = ranked.append_column("index", pa.arange(0, len(tests))).sort_by("rank")
    groups = ranked.group_by(keys, use_threads=False).aggregate(
        [("index", "first"), ("index", "min"), ("end_time", "max")]
    )
    groups = groups.sort_by("index_min")
    worst = tests.take(groups["index_first"])
    latest = pc.if_else(pc.is_valid(worst["observed_at"]), groups["end_time_max"], None)
    return worst.drop_columns("latest_observed_at").append_column("latest_observed_at", latest)


def _parse_xml(content: bytes, encoding: str | None) -> tuple[Element, dict[Element, int]]:
    """Return the root element and the line number of each element."""
    builder, line_numbers = TreeBuilder(), {}
    parser = expat.ParserCreate(encoding)

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        line_numbers[builder.start(tag, attributes)] = parser.CurrentLineNumber

    def reject_entity(*_: object) -> None:
        raise UserError(f"line {parser.CurrentLineNumber}: the XML declares an entity, which is not allowed")

    parser.buffer_text = True
    parser.StartElementHandler = start_element
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = reject_entity
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        is_encoding_error = "encoding" in str(error) or ("invalid token" in str(error) and not content.isascii())
        hint = "; if the file's encoding is the cause, specify it with --encoding" if is_encoding_error else ""
        raise UserError(f"line {parser.CurrentLineNumber}: not valid XML: {error}{hint}") from None
    return builder.close(), line_numbers
