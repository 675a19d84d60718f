"""A judge's calls are priced by the same rules as an agent's."""

import json

import pytest

from outcomegate.app.evals.judge import JudgeEndpoint

USAGE = {"prompt_tokens": 1000, "completion_tokens": 50}
REASONING = {"completion_tokens_details": {"reasoning_tokens": 30}}
CUSTOM_PRICE_USD = (1000 * 2 + 50 * 8) / 1e6


def build_response(**fields):
    return 200, {}, json.dumps({"choices": [{"message": {"content": '{"score": 1}'}}]} | fields)


def run_judge(run_evaluation, judge_server, models_and_responses):
    """Return the judge's spend on one trial that has a grader for each response."""
    models, judge_server.responses = zip(*models_and_responses, strict=True)
    graders = [
        {"type": "judge", "name": f"judge-{index}", "rubric": "Is polite", "model": model}
        for index, model in enumerate(models)
    ]
    return run_evaluation(
        [{"id": "a", "prompt": "true", "runs": 1, "graders": graders}], judge=JudgeEndpoint(judge_server.url)
    ).judge


def test_judge_cost_follows_reasoning_tokens_response_model_and_reported_cost(run_evaluation, judge_server):
    calls = [
        # total_tokens implies that the 30 reasoning tokens are in addition to the 50 completion tokens.
        ("example-model", {"usage": USAGE | REASONING | {"total_tokens": 1080}}, (1000 * 2 + 80 * 8) / 1e6),
        ("example-model", {"usage": USAGE | REASONING | {"total_tokens": 1050}}, CUSTOM_PRICE_USD),
        # Perplexity's list prices: $2 for input, $8 for output and $3 for reasoning.
        ("perplexity/sonar-deep-research", {"usage": USAGE | REASONING}, (1000 * 2 + 20 * 8 + 30 * 3) / 1e6),
        ("router-alias", {"usage": USAGE, "model": "example-model"}, CUSTOM_PRICE_USD),
        ("unheard-of", {"usage": USAGE | {"cost": 0.25}}, 0.25),
        ("example-model", {"usage": USAGE}, CUSTOM_PRICE_USD),
        ("example-model", {"usage": USAGE}, CUSTOM_PRICE_USD),
        ("example-model", {}, 0),
    ]
    spend = run_judge(run_evaluation, judge_server, [(model, build_response(**fields)) for model, fields, _ in calls])
    assert spend.cost_usd == pytest.approx(sum(expected_usd for *_, expected_usd in calls))
    assert (spend.calls, spend.unpriced_calls, spend.input_tokens, spend.output_tokens) == (8, 1, 7000, 380)


def test_judge_cost_without_valid_usage_is_unknown(run_evaluation, judge_server):
    responses = [build_response(), build_response(usage={"prompt_tokens": -5, "completion_tokens": 0})]
    spend = run_judge(run_evaluation, judge_server, [("example-model", response) for response in responses])
    assert (spend.cost_usd, spend.unpriced_calls, spend.input_tokens) == (None, 2, None)
