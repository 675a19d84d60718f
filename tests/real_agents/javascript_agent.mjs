// One run in the GenAI conventions, sent by the JavaScript SDK through the exporter that the argument names.
import { context, trace } from "@opentelemetry/api";
import { detectResources, envDetector } from "@opentelemetry/resources";
import { BatchSpanProcessor, TracerProvider } from "@opentelemetry/sdk-trace";

const [order, exporter] = process.argv.slice(2);
const { OTLPTraceExporter } = await import(`@opentelemetry/exporter-trace-otlp-${exporter}`);
const provider = new TracerProvider({
  resource: detectResources({ detectors: [envDetector] }),
  spanProcessors: [new BatchSpanProcessor({ exporter: new OTLPTraceExporter() })],
});
const tracer = provider.getTracer("refunds");

const agent = tracer.startSpan("invoke_agent", { attributes: { "gen_ai.operation.name": "invoke_agent" } });
const recordSpan = (name, attributes) =>
  tracer
    .startSpan(name, { attributes: { "gen_ai.operation.name": name, ...attributes } }, trace.setSpan(context.active(), agent))
    .end();
for (const [tool, inputTokens, outputTokens] of [["lookup_order", 1000, 100], ["issue_refund", 2000, 200], [null, 3000, 300]]) {
  recordSpan("chat", {
    "gen_ai.request.model": "example-model",
    "gen_ai.usage.input_tokens": inputTokens,
    "gen_ai.usage.output_tokens": outputTokens,
  });
  if (tool) {
    recordSpan("execute_tool", { "gen_ai.tool.name": tool, "gen_ai.tool.call.arguments": JSON.stringify({ order_id: order }) });
  }
}
agent.end();
await provider.shutdown();
