"""The result model of `explain`."""

from typing import Any

from pydantic import BaseModel

Row = dict[str, Any]


class Explanation(BaseModel):
    """The data of one trial. Except for `spans` and `evaluations`, the rows are those of the public views.

    `spans` are in depth-first order, each with its `depth`, the `cost_usd` of the calls counted for it, and its most
    severe issue as `trouble`. `failing_span` is the index in `spans` of the most likely cause of a failure.
    `silent_verifiers` are the required verifiers that have recorded no outcome.
    """

    trial: Row
    spans: list[Row]
    failing_span: int | None
    llm_calls: list[Row]
    tool_calls: list[Row]
    effects: list[Row]
    evidence: list[Row]
    evaluations: list[Row]
    silent_verifiers: list[str]
