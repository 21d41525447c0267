"""Where the modules and names of earlier releases are now, so that programs which import them go on working."""

import sys

# `importlib.machinery` has the same classes, but loading it would slow the hook down.
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import PathFinder
from types import ModuleType

# A module that is gone, and those that have its names now. A package's modules move with it.
MODULES = {
    "fingerprint.benign": "calls.benign",
    "integrations.hooks": "integrations.coding_agents",
    "integrations.hooks.installing": "integrations.coding_agents.setup.hooks",
    "integrations.hooks.settings": "integrations.coding_agents.setup.settings",
    "integrations.hooks.telling": "sdk.telling",
    "projections.attempts": "projections.tasks.attempts",
    "projections.calls": "calls",
    "projections.calls.differences": "calls.cures.names",
    "projections.calls.parsing": "calls.call",
    "projections.calls.remedy": "calls.cures.remedy",
    "projections.calls.rewrites": "calls.cures.commands",
    "projections.calls.shell": "calls.shell calls.programs",
    "projections.calls.steps": "calls.cures.steps",
    "projections.dead_letters": "projections.delivery",
    "projections.dispatch": "projections.batch",
    "projections.facts": "engine.prepare",
    "projections.failed_tools": "projections.tasks",
    "projections.fixes": "projections.mistakes.fixes",
    "projections.grouping": "engine.grouping",
    "projections.in_memory": "engine.in_memory",
    "projections.learned": "projections.lessons",
    "projections.learning": "calls.cures.episodes",
    "projections.occurrences": "projections.mistakes.counting",
    "projections.patterns": "projections.extinction projections.extinction.promotion",
    "projections.subjects": "projections.drift.subjects",
    "projections.tables": "engine.tables engine.keys",
    "projections.tiers": "projections.tasks.tiers",
    "projections.views": "engine.views",
    "queries.advice": "projections.tasks.advice",
    "queries.block": "prompts.block",
    "queries.dead_letters": "projections.delivery",
    "queries.diagnosis": "projections.extinction.diagnosis",
    "queries.drift": "projections.drift.queries",
    "queries.evidence": "projections.extinction.evidence",
    "queries.export": "projections.preferences.export",
    "queries.export_rows": "projections.preferences.export_rows",
    "queries.exposure": "projections.extinction.exposure",
    "queries.extinction": "projections.extinction.verdicts",
    "queries.grouping": "projections.mistakes.explaining",
    "queries.guard": "prompts.warning",
    "queries.hint": "prompts.hint",
    "queries.learned": "projections.lessons.observed",
    "queries.lessons": "projections.lessons.queries",
    "queries.lookalikes": "projections.mistakes.lookalikes",
    "queries.mistakes": "projections.mistakes.queries",
    "queries.preferences": "projections.preferences.queries",
    "queries.quoting": "schemas.quoting",
    "queries.rules": "projections.extinction.rules",
    "queries.samples": "projections.history.samples",
    "queries.served": "prompts.served",
    "queries.session_statistics": "projections.extinction.session_statistics",
    "queries.timeline": "projections.history.timeline",
    "queries.trend": "projections.activity projections.conversations",
    "schemas.escapes": "redaction.escapes",
    "schemas.redaction": "redaction",
    "schemas.secret_names": "redaction.names",
    "schemas.secret_shapes": "redaction.commands redaction.shapes",
    "schemas.secret_values": "redaction.values",
    "store.logs": "store.diagnostics",
    "store.records": "store.entries",
    "web.mcp_server.results": "integrations.model_tools.results",
    "web.mcp_server.tools": "integrations.model_tools.tools",
}

# Names that changed, or left a module that is still there, by the module's path today.
NAMES = {
    "calls.call": {"parse": "calls.call:ParsedCall"},
    "projections.guard": {"Record": "projections.guard:FailureRun"},
    "projections.history.timeline": {"Step": "projections.history.timeline:Stretch"},
    "projections.mistakes": {"encounter_key": "projections.mistakes:Met"},
    "projections.preferences": {"window": "projections.preferences.ledger:window"},
    "projections.tasks": {"entry_key": "projections.tasks:EntryKey"},
    "projections.tasks.advice": {"Step": "projections.tasks.advice:LoggedAttempt"},
    "queries.audit": {"Telling": "projections.showings:Telling", "told": "projections.showings:told"},
    "redaction.values": {"redact_named_values": "redaction:redact"},
    "sdk.agent_calls": {"DEFAULT_DEADLINE": "sdk.caller:DEFAULT_DEADLINE"},
    "store.entries": {"Record": "store.entries:StreamEntry"},
    "web.mcp_server.server": {"create_server": "web.mcp_server.embedding:create_server"},
}


class Finder:
    """On `sys.meta_path`, and a loader too. The hook loads it, so it imports next to nothing."""

    def find_spec(self, name: str, path: list[str] | None = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith("twiceshy."):
            return None
        own = name.removeprefix("twiceshy.")
        if own in NAMES and (spec := PathFinder.find_spec(name, path)):
            spec.loader_state, spec.loader = spec.loader, self  # type: ignore[assignment]
            return spec
        return ModuleSpec(name, self) if _homes(own) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        own = module.__name__.removeprefix("twiceshy.")
        homes = [_loaded(home) for home in _homes(own)]
        if len(homes) == 1:
            sys.modules[module.__name__] = homes[0]
            return

        def former(name: str) -> object:
            if now := NAMES.get(own, {}).get(name):
                home, _, new_name = now.partition(":")
                return getattr(_loaded(home), new_name)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        for home in reversed(homes):
            vars(module).update((name, value) for name, value in vars(home).items() if not name.startswith("_"))
        if module.__spec__ and (loader := module.__spec__.loader_state):
            module.__spec__.loader = module.__loader__ = loader
            loader.exec_module(module)
            vars(module)["__getattr__"] = former


def _homes(name: str) -> list[str]:
    package, _, module = name.rpartition(".")
    if name not in MODULES and package in MODULES and hasattr(_loaded(MODULES[package].split()[0]), "__path__"):
        return [f"{MODULES[package].split()[0]}.{module}"]
    return MODULES.get(name, "").split()


def _loaded(name: str) -> ModuleType:
    __import__(f"twiceshy.{name}")
    return sys.modules[f"twiceshy.{name}"]
