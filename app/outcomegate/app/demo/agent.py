"""A scripted refund agent, instrumented as a real one would be."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import Span, Tracer, use_span

from outcomegate.app.demo.ledger import Ledger
from outcomegate.app.demo.scenarios import SCENARIOS, Scenario
from outcomegate.semconv import attributes

_MODEL = "example-model"
_OUTPUT_TOKENS = 600
_TOKENS_PER_SECOND = 7000
_TRIAL_INTERVAL_SECONDS = 330
_TOOL_RESULT_ATTRIBUTE = "gen_ai.tool.call.result"


def run_agent(url: str, ledger: Ledger) -> None:
    """Run every scenario against `ledger`, and export the spans to the server at `url`.

    The trials do not sleep: a simulated clock distributes their timestamps over the past hour.
    """
    provider = TracerProvider(ALWAYS_ON, Resource({"service.name": "refund-agent"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    tracer, first_start_time = provider.get_tracer("refund-agent"), time.time() - 3600
    for index, scenario in enumerate(sorted(SCENARIOS, key=lambda scenario: scenario.order_number)):
        _ScriptedAgent(tracer, ledger, scenario, first_start_time + index * _TRIAL_INTERVAL_SECONDS).run_trial()
    provider.shutdown()


class _ScriptedAgent:
    def __init__(self, tracer: Tracer, ledger: Ledger, scenario: Scenario, start_time: float) -> None:
        self._tracer, self._ledger, self._scenario, self._simulated_time = tracer, ledger, scenario, start_time

    def run_trial(self) -> None:
        scenario = self._scenario
        trial_attributes = {
            attributes.TRIAL_ID: scenario.trial_id,
            attributes.TASK_ID: scenario.order_id,
            attributes.VARIANT: scenario.variant,
        }
        # Like many frameworks, this agent duplicates the total usage of its model calls on the agent span.
        total_usage = _build_usage_attributes("invoke_agent", scenario.input_tokens, _OUTPUT_TOKENS)
        with self._start_span("invoke_agent refunds", trial_attributes | total_usage) as agent_span:
            self._record_model_call(0.25, "I will look up the order.")
            with self._start_tool_span("lookup_order", 0.1, order_id=scenario.order_id) as lookup_span:
                lookup_span.set_attribute(_TOOL_RESULT_ATTRIBUTE, json.dumps({"owed_cents": scenario.owed_cents}))
            self._record_model_call(0.35, "The order qualifies for a full refund.")
            amount_cents = scenario.owed_cents // 10 if scenario.failure_mode == "wrong_amount" else scenario.owed_cents
            with suppress(TimeoutError):
                self._call_effect_tool("issue_refund", amount_cents)
            if scenario.sends_receipt:
                self._call_effect_tool("send_receipt", amount_cents)
            is_waiting = scenario.failure_mode == "needs_approval"
            state = "awaits approval" if is_waiting else "has been issued"
            self._record_model_call(0.40, f"Your refund of ${scenario.owed_cents / 100:.2f} {state}.")
            if is_waiting:
                agent_span.set_attributes({attributes.COMPLETION: "waiting", attributes.WAIT_OWNER: "finance"})

    def _record_model_call(self, token_ratio: float, reply: str) -> None:
        """Emit a chat span that uses `token_ratio` of the trial's tokens and outputs `reply`."""
        input_tokens = round(token_ratio * self._scenario.input_tokens)
        span_attributes = _build_usage_attributes("chat", input_tokens, round(token_ratio * _OUTPUT_TOKENS)) | {
            "gen_ai.input.messages": _serialize_message("user", f"Please refund order {self._scenario.order_id}."),
            "gen_ai.output.messages": _serialize_message("assistant", reply),
        }
        with self._start_span(f"chat {_MODEL}", span_attributes):
            self._simulated_time += input_tokens / _TOKENS_PER_SECOND

    def _call_effect_tool(self, tool: str, amount_cents: int) -> None:
        scenario = self._scenario
        idempotency_key = f"{tool}-{scenario.trial_id}"
        arguments = {"order_id": scenario.order_id, "amount_cents": amount_cents, "idempotency_key": idempotency_key}
        duration_seconds = 5 if scenario.failure_mode == "gateway_down" else 0.6
        with self._start_tool_span(tool, duration_seconds, **arguments) as span:
            if scenario.failure_mode == "needs_approval":
                span.set_attribute(attributes.TOOL_DECISION, "denied")
            elif scenario.failure_mode == "gateway_down":
                raise TimeoutError("the payment gateway did not respond")
            else:
                self._ledger.add_entry(scenario.trial_id, tool, scenario.order_id, amount_cents, idempotency_key)
                span.set_attribute(_TOOL_RESULT_ATTRIBUTE, "ok")

    @contextmanager
    def _start_tool_span(self, tool: str, duration_seconds: float, **arguments: Any) -> Iterator[Span]:
        span_attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.arguments": json.dumps(arguments),
        }
        with self._start_span(f"execute_tool {tool}", span_attributes) as span:
            self._simulated_time += duration_seconds
            yield span

    @contextmanager
    def _start_span(self, name: str, span_attributes: Mapping[str, str | int]) -> Iterator[Span]:
        span = self._tracer.start_span(name, attributes=span_attributes, start_time=round(self._simulated_time * 1e9))
        try:
            with use_span(span, record_exception=False):
                yield span
        except TimeoutError as error:
            span.set_attribute("error.type", type(error).__name__)
            raise
        finally:
            span.end(round(self._simulated_time * 1e9))


def _serialize_message(role: str, text: str) -> str:
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def _build_usage_attributes(operation: str, input_tokens: int, output_tokens: int) -> dict[str, str | int]:
    return {
        "gen_ai.operation.name": operation,
        "gen_ai.request.model": _MODEL,
        "gen_ai.usage.input_tokens": input_tokens,
        "gen_ai.usage.output_tokens": output_tokens,
    }
