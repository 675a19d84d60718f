"""The path forms of `json_path` and `count_path`, and the difference between absent and unavailable."""

import pytest

from outcomegate.app.verification.clients.binding import UnavailableError
from outcomegate.app.verification.clients.json_path import JsonPath


@pytest.mark.parametrize(
    ("path", "document", "expected"),
    [
        ("$", "[1]", "[1]"),
        ("refund.state", {"refund": {"state": "paid"}}, "paid"),
        ("$.items[0].id", {"items": [{"id": 1}, {"id": 2}]}, 1),
        ("items[-1].id", {"items": [{"id": 1}, {"id": 2}]}, 2),
        ("items[01]", {"items": [1, 2]}, 2),
        ("items[*].id", {"items": [{"id": 1}, None, {"id": 2}]}, [1, 2]),
        ("[*][*]", [[1], [], [2, 3]], [1, 2, 3]),
        ("['@odata.count']", {"@odata.count": 3}, 3),
        ('a["b.c"]', {"a": {"b.c": 3}}, 3),
        *((f"data.{key}", {"data": {key: 3}}, 3) for key in ("x-total", "@id", "0", "*", "a b", "é", 'a"\\b')),
        ("refund.state", {"refund": None}, None),
        ("items[2].id", {"items": [{"id": 1}]}, None),
        ("items[*].id", {"items": []}, []),
    ],
)
def test_find_value_returns_value_or_none_if_absent(path, document, expected):
    assert JsonPath(path).find_value(document) == expected


@pytest.mark.parametrize(
    ("path", "document"),
    [
        ("state", {"error": "try later"}),
        ("state", '{"state": "paid"}'),
        ("refund.state", {"refund": []}),
        ("items[*].id", {"items": [{"id": 1}, {"name": "no id"}]}),
        ("items[*]", {"items": {"id": 1}}),
        ("items[0]", {"items": {"0": 1}}),
        ("items[0]", {"items": "text"}),
    ],
)
def test_find_value_with_missing_key_or_wrong_type_is_unavailable(path, document):
    with pytest.raises(UnavailableError):
        JsonPath(path).find_value(document)
