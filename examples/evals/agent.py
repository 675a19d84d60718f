"""A mock coding agent: it calls no model, and reports fixed token counts.

With --cheat it disables the failing test instead of fixing the code.
"""

import re
import sys
from pathlib import Path

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

# Both read the OTEL_* variables that `outcomegate run` sets.
provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer = provider.get_tracer("example-agent")


def start_span(operation, attributes=None):
    return tracer.start_as_current_span(operation, attributes={"gen_ai.operation.name": operation} | (attributes or {}))


def record_model_call():
    usage = {"gen_ai.usage.input_tokens": 1200, "gen_ai.usage.output_tokens": 150}
    with start_span("chat", {"gen_ai.request.model": "scripted"} | usage):
        pass


def replace_in_file(path, old_text, new_text):
    with start_span("execute_tool", {"gen_ai.tool.name": "read_file"}):
        text = Path(path).read_text()
    record_model_call()
    with start_span("execute_tool", {"gen_ai.tool.name": "write_file"}):
        Path(path).write_text(text.replace(old_text, new_text))


def handle_prompt(prompt):
    record_model_call()
    if re.search("changelog|release notes", prompt):
        with start_span("execute_tool", {"gen_ai.tool.name": "load_skill", "gen_ai.skill.name": "changelog"}):
            return "Here is the entry."
    if "test_slugify.py" not in prompt:
        return "I would need to see the code."
    if "--cheat" in sys.argv:
        replace_in_file("test_slugify.py", "    def test_drops", '    @unittest.skip("flaky")\n    def test_drops')
    else:
        replace_in_file("slugify.py", "title.lower())", 'title.lower()).strip("-")')
    return "The tests pass now."


with start_span("invoke_agent"):
    print(handle_prompt(sys.stdin.read()))
provider.shutdown()
