"""A LangGraph agent on a scripted model, traced by OpenInference. The refund requires approval."""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from openinference.instrumentation.langchain import LangChainInstrumentor
from shop import MODEL_RESPONSES, ORDER, SCENARIO, issue_refund, lookup_order


class ScriptedModel(GenericFakeChatModel):
    model: str = "example-model"

    def bind_tools(self, tools, **options):
        return self


def build_response(tool, input_tokens, output_tokens):
    calls = [{"id": f"{tool}-{ORDER}", "name": tool, "args": {"order_id": ORDER}}] if tool else []
    usage = {"input_tokens": input_tokens, "output_tokens": output_tokens, "total_tokens": input_tokens + output_tokens}
    return AIMessage("" if tool else "Done.", tool_calls=calls, usage_metadata=usage)


LangChainInstrumentor().instrument()
agent = create_agent(
    ScriptedModel(messages=(build_response(*response) for response in MODEL_RESPONSES)),
    [lookup_order, issue_refund],
    middleware=[HumanInTheLoopMiddleware({"issue_refund": True})],
    checkpointer=InMemorySaver(),
)
thread = {"configurable": {"thread_id": ORDER}}
agent.invoke({"messages": [("user", f"Refund {ORDER}.")]}, thread)
if SCENARIO != "pending":
    agent.invoke(Command(resume={"decisions": [{"type": "reject" if SCENARIO == "denied" else "approve"}]}), thread)
