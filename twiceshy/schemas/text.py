"""Turning arguments and untrusted output into text."""

from typing import Any

import msgspec

from twiceshy.regexes import regex

_COLOUR = regex(r"\x1b\[[0-9;?]*[A-Za-z]")
_ENCODE_SORTED = msgspec.json.Encoder(order="sorted").encode


def args_text(args: Any) -> str:
    """A call's arguments as text. Key order makes no difference."""
    if args is None:
        return ""
    return args if isinstance(args, str) else _ENCODE_SORTED(args).decode()


def one_line(text: str, limit: int) -> str:
    """At most `limit` printable characters, with nothing that could start a line or steer a terminal."""
    if len(text) <= limit and text.isprintable():
        return text
    head = _COLOUR.sub("", text[: limit * 8])
    line = " ".join("".join(char if char.isprintable() else " " for char in head).split())
    return line if len(line) <= limit and len(text) <= limit * 8 else line[: limit - 1].rstrip() + "…"
