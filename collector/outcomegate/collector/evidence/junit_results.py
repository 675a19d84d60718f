"""Collects the results in a JUnit tree: one per test, and one per suite problem that no test accounts for."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import timedelta
from xml.etree.ElementTree import Element

from outcomegate.collector.evidence.fields import find_field, normalize_name
from outcomegate.core.errors import UserError

_TRIAL_FIELDS = ("trial_id", "trace_id", "task_id", "variant")
_PROPERTY_FIELDS = (*_TRIAL_FIELDS, "verifier", "verifier_version")
_SUITE_TAGS = ("testsuites", "testsuite")
_STATUS_BY_TAG = {"failure": "failed", "error": "unavailable", "skipped": "unavailable"}
_COUNT_ATTRIBUTE_BY_TAG = {"failure": "failures", "error": "errors", "skipped": "skipped"}
_TAG_BY_STATUS_ATTRIBUTE = {
    **dict.fromkeys(("", "run", "completed", "pass", "passed", "success", "ok")),
    **dict.fromkeys(("fail", "failed", "failure"), "failure"),
    "error": "error",
}
_MAX_DEPTH = 100
_MAX_NUMBER = 10**9
_UNKNOWN_DURATION = timedelta(hours=24)


@dataclass(frozen=True)
class Result:
    """The status of a test or suite. `duration` is how long after `fields["observed_at"]` it may have run."""

    element: Element
    fields: dict[str, str]
    duration: timedelta
    status: str = "verified"
    message: str = "passed"

    def get_trial_id(self) -> str | None:
        """Return the trial id or trace id, if the element has or inherits one."""
        return self.fields.get("trial_id") or self.fields.get("trace_id")


def collect_results(root: Element, defaults: dict[str, str]) -> list[Result]:
    """Return the results under `root`, a suite's before those of its tests."""
    return _collect_element_results(root, Result(root, defaults, timedelta()), None, 0)[0]


def _collect_element_results(
    element: Element, parent: Result, run_duration: timedelta | None, depth: int
) -> tuple[list[Result], Counter[str]]:
    """Return the results under `element`, and how many of each tag in `_STATUS_BY_TAG` they account for."""
    if depth > _MAX_DEPTH:
        raise UserError(f"the suites' nesting depth exceeds the limit of {_MAX_DEPTH}")
    properties = _read_properties(element)
    result = Result(element, parent.fields | properties, parent.duration)
    if timestamp := element.get("timestamp"):
        duration = run_duration or _parse_duration(element) or _UNKNOWN_DURATION
        result = replace(result, fields=result.fields | {"observed_at": timestamp}, duration=duration)

    problems = _list_problems(element)
    listed_counts = Counter(tag for tag, _ in problems)
    descendants: list[Result] = []
    suites_duration = _get_run_duration(element)
    for child in element:
        if child.tag in (*_SUITE_TAGS, "testcase"):
            child_run_duration = suites_duration if child.tag in _SUITE_TAGS else None
            child_results, child_counts = _collect_element_results(child, result, child_run_duration, depth + 1)
            descendants += child_results
            listed_counts += child_counts
    if problems:
        result = replace(result, status=_STATUS_BY_TAG[problems[0][0]], message=problems[0][1])
    if element.tag == "testcase":
        return [result, *descendants], listed_counts

    declared_counts = Counter({tag: int(_parse_count(element, name)) for tag, name in _COUNT_ATTRIBUTE_BY_TAG.items()})
    if unlisted_status := _get_unlisted_status(declared_counts, listed_counts):
        if result.status not in ("failed", unlisted_status):
            message = f"the suite counts {_format_counts(declared_counts)} but lists {_format_counts(listed_counts)}"
            result = replace(result, status=unlisted_status, message=message)
        listed_counts = declared_counts
    elif not problems:
        # Reporters write an empty suite for a file or package without tests, which is no evidence about a trial.
        should_list_tests = depth == 0 or properties or _parse_count(element, "tests")
        if descendants or not should_list_tests or not result.get_trial_id():
            return descendants, listed_counts
        result = replace(result, status="unavailable", message="the suite lists no test")
    return [*_apply_to_trials(result, descendants), *descendants], listed_counts


def _apply_to_trials(suite: Result, descendants: list[Result]) -> list[Result]:
    """Return the suite's result for each trial in it. Among several trials, a failure cannot be attributed to one."""
    trials = {trial: result.fields for result in (*descendants, suite) if (trial := result.get_trial_id())}
    status = suite.status if len(trials) == 1 else "unavailable"
    shared_fields = {name: value for name, value in suite.fields.items() if name not in _TRIAL_FIELDS}
    return [
        replace(
            suite,
            status=status,
            fields=shared_fields | {name: fields[name] for name in _TRIAL_FIELDS if name in fields},
        )
        for fields in trials.values()
    ] or [suite]


def _get_unlisted_status(declared_counts: Counter[str], listed_counts: Counter[str]) -> str | None:
    """Return the status of problems that are declared but not listed, or None.

    Failures and errors are summed first, because reporters confuse the two.
    """
    if declared_counts["failure"] + declared_counts["error"] > listed_counts["failure"] + listed_counts["error"]:
        return "failed" if declared_counts["failure"] > listed_counts["failure"] else "unavailable"
    return "unavailable" if declared_counts.total() > listed_counts.total() else None


def _format_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{name}={counts[tag]}" for tag, name in _COUNT_ATTRIBUTE_BY_TAG.items() if counts[tag]) or "none"


def _list_problems(element: Element) -> list[tuple[str, str]]:
    """Return the tag and message of each failure, error or skip of the element itself, worst first."""
    is_test = element.tag == "testcase"
    problems = [
        (tag, f"{tag} {(child.get('message') or child.text or '').strip()}".rstrip())
        for tag in _STATUS_BY_TAG
        for child in element.findall(tag)
        if is_test or tag != "skipped"
    ]
    if problems or not is_test:
        return problems
    values = (element.get("status", ""), element.get("result", ""))
    return [(tag, value) for value in values if (tag := _TAG_BY_STATUS_ATTRIBUTE.get(value.lower(), "skipped"))][:1]


def _read_properties(element: Element) -> dict[str, str]:
    properties = {}
    for entry in (*element.iterfind("properties/property"), *element.findall("property")):
        field = find_field(normalize_name(entry.get("name", "")).removeprefix("outcomegate"))
        if field in _PROPERTY_FIELDS and (value := (entry.get("value") or entry.text or "").strip()):
            properties[field] = value
    return properties


def _get_run_duration(parent: Element) -> timedelta | None:
    """Return the duration of the whole run if all child suites have one `timestamp`, which is then the run's start."""
    suites = parent.findall("testsuite")
    if len({suite.get("timestamp") for suite in suites}) != 1:
        return None
    total_seconds = min(sum(_parse_number(suite.get("time", "")) for suite in suites), _MAX_NUMBER)
    return max(_parse_duration(parent), timedelta(seconds=total_seconds)) or None


def _parse_duration(element: Element) -> timedelta:
    """Return the element's `time`, or zero if it is not usable."""
    return timedelta(seconds=_parse_number(element.get("time", "")))


def _parse_count(element: Element, attribute: str) -> float:
    return _parse_number(element.get(attribute, "").replace(",", ""))


def _parse_number(text: str) -> float:
    """Return 0 unless `text` is a positive number, and at most `_MAX_NUMBER`."""
    try:
        number = float(text)
    except ValueError:
        return 0
    return min(number, _MAX_NUMBER) if number > 0 else 0
