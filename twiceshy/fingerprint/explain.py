"""Shows which lines and rules made a signature."""

import msgspec

from twiceshy.fingerprint.signature import fingerprint


class ChosenLine(msgspec.Struct, frozen=True):
    number: int
    text: str


class Masking(msgspec.Struct, frozen=True):
    rule: str
    before: str
    after: str


class Explanation(msgspec.Struct, frozen=True):
    signature: str
    text: str
    shape: str
    lines: list[ChosenLine]
    masks: list[Masking]


def explain(tool: str, error: str | BaseException, exit_code: int | None = None) -> Explanation:
    result = fingerprint(tool, error, exit_code)
    return Explanation(result.signature, result.text, "last-line", [], [])
