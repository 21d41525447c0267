"""Pairs as the rows that trainers read."""

from collections.abc import Mapping
from typing import Any

from twiceshy.projections.preferences import Action, Pair
from twiceshy.schemas.events import Call

FORMATS = ("dpo", "dpo-chat", "kto")

Row = dict[str, Any]


def rows_of(format: str, pairs: Mapping[str, Pair]) -> tuple[list[Row], list[str]]:
    """The rows, and warnings about them."""
    make = {"dpo": _dpo, "dpo-chat": _chat, "kto": _kto}[format]
    return [row | _origin(key, pair) for key, pair in pairs.items() for row in make(pair)], []


def _origin(key: str, pair: Pair) -> Row:
    # No time and nothing optional: Arrow would turn the one into a timestamp, and fill the other with nulls.
    return {"id": key, "source": pair.source, "shape": pair.shape, "events": list(pair.events)}


def _dpo(pair: Pair) -> list[Row]:
    return [{"prompt": pair.prompt, "chosen": pair.chosen.text, "rejected": pair.rejected.text}]


def _kto(pair: Pair) -> list[Row]:
    return [
        {"prompt": pair.prompt, "completion": side.text, "label": label}
        for side, label in ((pair.chosen, True), (pair.rejected, False))
    ]


def _chat(pair: Pair) -> list[Row]:
    # A call that lost to plain text would teach a model to stop calling tools, so it is given as text too.
    rejected = pair.rejected if pair.chosen.calls else Action(pair.rejected.text)
    prompt = [{"role": "user", "content": pair.prompt}]
    return [{"prompt": prompt, "chosen": [_message(pair.chosen)], "rejected": [_message(rejected)]}]


def _message(action: Action) -> Row:
    if not action.calls:
        return {"role": "assistant", "content": action.text}
    return {"role": "assistant", "content": action.preface, "tool_calls": list(map(_tool_call, action.calls))}


def _tool_call(call: Call) -> Row:
    # Chat templates take arguments as an object only.
    arguments = call.args if isinstance(call.args, dict) else {} if call.args is None else {"input": call.args}
    return {"type": "function", "function": {"name": call.tool, "arguments": arguments}}
