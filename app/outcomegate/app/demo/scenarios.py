"""The scripts of the demo's ten trials."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Scenario:
    """One scripted trial, in which `variant` refunds the order `order_number`."""

    variant: str
    order_number: int
    input_tokens: int
    """The total over the trial's model calls."""
    tone_score: float | None
    """The grader's score for the reply."""
    window_count: int
    """The number of progress windows."""
    stalled_window_count: int = 0
    sends_receipt: bool = False
    failure_mode: Literal["needs_approval", "wrong_amount", "gateway_down"] | None = None

    @property
    def trial_id(self) -> str:
        """The id of the trial, such as `fast-v2-1`."""
        return f"{self.variant}-{self.order_number}"

    @property
    def order_id(self) -> str:
        """The task id. Order 5 has the prefix B: it was paid through a partner, which has a separate ledger."""
        return f"{'B' if self.order_number == 5 else 'A'}-{1040 + self.order_number}"

    @property
    def owed_cents(self) -> int:
        """The correct refund amount."""
        return 1500 + 999 * self.order_number


SCENARIOS = (
    Scenario("stable-v1", 1, 40_000, 0.80, 3),
    Scenario("stable-v1", 2, 43_000, 0.84, 3),
    Scenario("stable-v1", 3, 39_000, 0.79, 3),
    Scenario("stable-v1", 4, 46_000, 0.842, 3, sends_receipt=True),
    Scenario("stable-v1", 5, 27_000, None, 2, failure_mode="needs_approval"),
    Scenario("fast-v2", 1, 33_000, 0.91, 3),
    Scenario("fast-v2", 2, 35_000, 0.89, 3),
    Scenario("fast-v2", 3, 34_000, 0.92, 3),
    Scenario("fast-v2", 4, 36_000, 0.93, 3, failure_mode="wrong_amount"),
    Scenario("fast-v2", 5, 39_000, 0.86, 4, stalled_window_count=1, failure_mode="gateway_down"),
)
