"""`outcomegate.sdk` with the real OpenTelemetry SDK."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import NoOpTracerProvider

from outcomegate import sdk
from tests.support.harness import Harness


class Recorder:
    def __init__(self, resource=None):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider(resource=Resource(resource or {}))
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))

    def start_trial(self, *trial_id, **identifiers):
        return sdk.trial(*trial_id, tracer_provider=self.provider, **identifiers)

    def emit_span(self, name):
        self.provider.get_tracer("test").start_span(name).end()

    def get_attribute_by_span(self, key="outcomegate.trial.id"):
        spans = self.exporter.get_finished_spans()
        return {span.name: span.attributes.get(key) for span in spans if span.name != "trial"}


def test_trial_propagates_to_threads_and_pool_tasks():
    recorder = Recorder()
    with ThreadPoolExecutor(1) as pool:
        for name in ("a", "b"):
            with recorder.start_trial(name):
                pool.submit(recorder.emit_span, f"pool {name}").result()
                (thread := threading.Thread(target=recorder.emit_span, args=[f"thread {name}"])).start()
                thread.join()
        pool.submit(recorder.emit_span, "afterwards").result()
    assert recorder.get_attribute_by_span() == {
        "pool a": "a",
        "thread a": "a",
        "pool b": "b",
        "thread b": "b",
        "afterwards": None,
    }
    assert len({span.context.trace_id for span in recorder.exporter.get_finished_spans()}) == 3


def test_concurrent_asyncio_tasks_have_separate_trials():
    recorder = Recorder()

    async def run_trial(name):
        with recorder.start_trial(name):
            await asyncio.sleep(0)
            recorder.emit_span(f"task {name}")
            await asyncio.get_running_loop().run_in_executor(None, recorder.emit_span, f"executor {name}")

    async def run_both_trials():
        await asyncio.gather(run_trial("a"), run_trial("b"))

    asyncio.run(run_both_trials())
    assert recorder.get_attribute_by_span() == {"task a": "a", "executor a": "a", "task b": "b", "executor b": "b"}


def test_nested_trial_inherits_no_attributes():
    recorder = Recorder()
    with recorder.start_trial("outer", task_id="plan"):
        with recorder.start_trial("inner"):
            recorder.emit_span("inside")
        recorder.emit_span("after")
    assert recorder.get_attribute_by_span() == {"inside": "inner", "after": "outer"}
    assert recorder.get_attribute_by_span("outcomegate.task.id") == {"inside": None, "after": "plan"}


def test_trial_id_defaults_to_resource_attribute_or_random_id():
    with (
        Recorder({"outcomegate.trial.id": "resource-id"}).start_trial() as from_resource,
        Recorder().start_trial() as generated,
    ):
        assert (from_resource.id, len(generated.id)) == ("resource-id", 32)


def test_trial_without_provider_warns_and_runs():
    with pytest.warns(UserWarning, match="not recorded"), sdk.trial("t", tracer_provider=NoOpTracerProvider()):
        sdk.wait("finance")


def test_sdk_imports_no_server_dependencies():
    code = "import sys, outcomegate.sdk; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"duckdb", "grpc", "pyarrow", "pydantic", "outcomegate.app", "outcomegate.analyzer"} & set(modules)


def test_sdk_spans_yield_expected_trials_and_effects(server):
    recorder = Recorder()
    recorder.provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{server.server_info.url}/v1/traces")))
    with recorder.start_trial("done", task_id="A-1", variant="v2"):
        for _ in range(2):
            with sdk.tool_call("refund", {"order_id": "A-1"}):
                sdk.set_idempotency_key("k")
    with recorder.start_trial("waits"), sdk.tool_call("refund"):
        sdk.deny()
        sdk.wait("finance", timedelta(hours=1))
    for name, deadline in (("overdue", -1), ("resumed", 1)):
        with recorder.start_trial(name):
            sdk.wait(deadline=timedelta(hours=deadline))
    with recorder.start_trial("resumed"):
        sdk.declare()
    with recorder.start_trial("gave-up"):
        sdk.abandon()
    for name, error in {"raised": ValueError(), "cancelled": asyncio.CancelledError(), "exited": SystemExit(0)}.items():
        with suppress(BaseException), recorder.start_trial(name):
            raise error
    recorder.provider.shutdown()

    store = Harness(server.workspace)
    trials = {row["trial_id"]: row for row in store.query_rows("from trials")}
    assert {name: trial["completion"] for name, trial in trials.items()} == {
        **dict.fromkeys(("done", "resumed", "exited"), "declared"),
        **dict.fromkeys(("overdue", "gave-up", "raised", "cancelled"), "abandoned"),
        "waits": "waiting",
    }
    assert (trials["done"]["task_id"], trials["done"]["variant"], trials["waits"]["wait_owner"]) == (
        "A-1",
        "v2",
        "finance",
    )
    effects = store.query_rows("select status, attempts, arguments from effects order by trial_id")
    assert [tuple(effect.values()) for effect in effects] == [("unknown", 2, {"order_id": "A-1"}), ("denied", 1, None)]
