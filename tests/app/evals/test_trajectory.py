"""Trajectory scores against worked examples and a brute-force oracle."""

import json
from itertools import combinations, permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outcomegate.app.evals.scoring.trajectory import ToolCall, score_trajectory


def build_calls(names):
    return [ToolCall(name=name) for name in names]


@pytest.mark.parametrize(
    ("expected", "actual", "scores"),
    [
        ("ab", "ab", (1, 1, 1, 1, 1)),
        ("ab", "axb", (0, 1, 1, 2 / 3, 1)),
        ("ab", "ba", (0, 0, 1, 1, 1)),
        ("aab", "ab", (0, 0, 0, 1, 2 / 3)),
        ("a", "aa", (0, 1, 1, 1 / 2, 1)),
        ("a", "", (0, 0, 0, 0, 0)),
        ("", "a", (0, 1, 1, 0, 1)),
        ("", "", (1, 1, 1, 1, 1)),
    ],
)
def test_score_trajectory_scores_tool_names_in_each_match_mode(expected, actual, scores):
    match_modes = ("exact", "in_order", "any_order", "precision", "recall")
    bounds = [score_trajectory(mode, build_calls(expected), build_calls(actual), "exact") for mode in match_modes]
    assert bounds == [(score, score) for score in scores]


def test_score_trajectory_single_tool_requires_only_that_tool():
    assert [
        score_trajectory("single_tool", build_calls("b"), build_calls(actual), "exact").low for actual in ("abc", "ac")
    ] == [1, 0]


@pytest.mark.parametrize(
    ("arguments", "exact", "subset"),
    [
        ({"on": True, "sum": 5.0}, (1, 1), (1, 1)),
        ({"sum": 5, "on": True, "note": "x"}, (0, 0), (1, 1)),
        ({"sum": 5, "on": 1}, (0, 0), (0, 0)),
        ({"sum": "5", "on": True}, (0, 0), (0, 0)),
        ({"sum": 5}, (0, 0), (0, 0)),
        (None, (0, 1), (0, 1)),
    ],
)
def test_score_trajectory_compares_arguments_as_json_and_bounds_unrecorded_ones(arguments, exact, subset):
    expected, actual = (
        [ToolCall(name="pay", arguments={"sum": 5, "on": True})],
        [ToolCall(name="pay", arguments=arguments)],
    )
    bounds = [score_trajectory("any_order", expected, actual, mode) for mode in ("exact", "subset", "ignore")]
    assert bounds == [exact, subset, (1, 1)]


def generate_calls(arguments):
    return st.lists(st.builds(ToolCall, name=st.sampled_from("ab"), arguments=st.sampled_from(arguments)), max_size=4)


@given(generate_calls([None, {"n": 1}, {"n": 2}]), generate_calls([{"n": 1}, {"n": 2}]))
def test_score_trajectory_matches_brute_force_oracle(expected, actual):
    def is_match(expected_call, call):
        return (
            call
            and expected_call.name == call.name
            and json.dumps(expected_call.arguments) in ("null", json.dumps(call.arguments))
        )

    padded = actual + [None] * len(expected)
    max_match_count = max(
        sum(map(bool, map(is_match, expected, candidates, strict=True)))
        for candidates in permutations(padded, len(expected))
    )
    in_order = any(
        all(map(is_match, expected, candidates, strict=True)) for candidates in combinations(actual, len(expected))
    )
    assert score_trajectory("recall", expected, actual, "exact").low == (
        max_match_count / len(expected) if expected else 1
    )
    assert score_trajectory("in_order", expected, actual, "exact").low == in_order
