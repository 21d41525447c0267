"""Real frameworks under the real OpenTelemetry SDK. Nothing here knows of twiceshy but the OTEL_ variables.

Instrumenting changes a whole process, so `main` runs in one of its own.
Each agent makes a call that fails and one that works, and names its service after its framework.
"""

import agents
import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.tools import tool
from openinference.instrumentation import using_session
from openinference.instrumentation.langchain import LangChainInstrumentor
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.instrumented import InstrumentationSettings

from tests.frameworks.scripted import LangChainModel, OpenAIModel, PydanticScript

REQUEST = "scan the host"
SCRIPT = [("shell", {"command": "nmpa"}), ("shell", {"command": "nmap"}), "Port 22 is open."]


def shell(command: str) -> str:
    """Run a command."""
    if command == "nmpa":
        raise FileNotFoundError("nmpa: command not found")
    return "22/tcp open"


def run_langchain(provider):
    LangChainInstrumentor().instrument(tracer_provider=provider)
    agent = create_agent(LangChainModel.of(SCRIPT), [tool(shell)], middleware=[ToolRetryMiddleware(max_retries=0)])
    agent.invoke({"messages": [("user", REQUEST)]}, {"metadata": {"thread_id": "langchain-1"}})


def run_openai_agents(provider):
    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider, exclusive_processor=True)
    # With its default error function, this framework keeps the error out of the trace.
    told = agents.function_tool(shell, failure_error_function=lambda _, error: str(error))
    agent = agents.Agent("scanner", model=OpenAIModel.of(SCRIPT), tools=[told])
    with using_session("openai-agents-1"):
        agents.Runner.run_sync(agent, REQUEST)


def run_pydantic_ai(provider):
    def retried(command: str) -> str:
        try:
            return shell(command)
        except FileNotFoundError as error:
            raise pydantic_ai.ModelRetry(str(error)) from error

    traced = Instrumentation(settings=InstrumentationSettings(tracer_provider=provider))
    tools = [pydantic_ai.Tool(retried, name="shell")]
    agent = pydantic_ai.Agent(PydanticScript(SCRIPT).model, name="scanner", tools=tools, capabilities=[traced])
    agent.run_sync(REQUEST, conversation_id="pydantic-ai-1")


RUNS = {"langchain": run_langchain, "openai-agents": run_openai_agents, "pydantic-ai": run_pydantic_ai}


def main():
    for service, run in RUNS.items():
        provider = TracerProvider(resource=Resource.create({"service.name": service}))
        # Every span is sent twice: alone as it ends, and then in a batch with the others.
        provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        run(provider)
        provider.shutdown()
