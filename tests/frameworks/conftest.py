import pytest
from agents import set_tracing_disabled
from pydantic_ai import models


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    """No framework traces, checks for updates or reaches a real model."""
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    monkeypatch.setattr(models, "ALLOW_MODEL_REQUESTS", False)
    set_tracing_disabled(True)
