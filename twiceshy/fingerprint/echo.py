"""Removes twiceshy's own text from a tool's output."""

import re

_OWN = re.compile(r"(?:\[twiceshy\]|KNOWN (?:MISTAKES|FIXES) \(|[✗✓] \[[0-9a-f]{12}\]|\[(?:AUTO|RULE):).*")


def strip_echo(text: str) -> str:
    return _OWN.sub("", text)
