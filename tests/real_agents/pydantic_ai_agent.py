"""A Pydantic AI agent on a scripted model. The refund requires approval."""

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelResponse, TextPart, Tool, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage
from shop import MODEL_RESPONSES, ORDER, SCENARIO, issue_refund, lookup_order

responses = iter(MODEL_RESPONSES)


def build_response(messages, info):
    tool, input_tokens, output_tokens = next(responses)
    part = ToolCallPart(tool, {"order_id": ORDER}) if tool else TextPart("Done.")
    return ModelResponse([part], usage=RequestUsage(input_tokens=input_tokens, output_tokens=output_tokens))


Agent.instrument_all()
agent = Agent(
    FunctionModel(build_response, model_name="example-model"),
    tools=[lookup_order, Tool(issue_refund, requires_approval=True)],
    output_type=[str, DeferredToolRequests],
)
deferred_result = agent.run_sync(f"Refund {ORDER}.")
if SCENARIO != "pending":
    approvals = {call.tool_call_id: SCENARIO != "denied" for call in deferred_result.output.approvals}
    agent.run_sync(
        message_history=deferred_result.all_messages(), deferred_tool_results=DeferredToolResults(approvals=approvals)
    )
