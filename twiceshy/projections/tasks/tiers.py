"""What an error's text says about its tier, and the probes that an escalation offers."""

from typing import Literal

from twiceshy.regexes import regex

Tier = Literal[1, 2, 3]

_MECHANICAL = regex(
    r"did you mean|(?:syntax|name|import|modulenotfound|indentation) ?error|command not found|no such (?:file|column)"
    r"|unsupported (?:operand|format (?:character|string))|not supported between instances|positional argument"
    r"|(?:unknown|unrecognized|unsupported|invalid) (?:option|flag|argument)"
)
_DEAD_END = regex(
    r"\bunsupported|notsupported|notimplemented|not (?:yet |currently )?(?:supported|implemented)"
    r"|(?:does not|doesn't|do not) support|no longer (?:supported|available|exists)|(?:been|was) (?:removed|retired)"
    r"|only (?:available|supported|works) (?:on|in|with|for)|resolutionimpossible|\beresolve\b|conflicting dependencies"
    r"|out of memory|memoryerror|read-only file system|exec format error|externally-managed-environment"
    r"|blocked by cors|method not allowed|can(?:not|'t) pickle|\bhttp (?:405|410|501)\b"
)

# Cheapest first: the name in an attempt's `probe`, the advice, and the words that show it was done.
_PROBES = (
    ("log", "log the value", r"\b(?:logged|printed|dumped)\b|\b(?:log|print)(?:ing)? the\b|\badd(?:ed)? logging\b"),
    ("isolate", "isolate the case", r"\bisolat(?:e|ed|ing|ion)\b|\bminimal (?:repro|case|example)"),
    ("bisect", "bisect the input", r"\bbisect|\bbinary.search"),
    ("compare", "compare with a known-good reference", r"\bknown.good\b|\b(?:compared|diffed)\b"),
    ("inspect", "inspect the running state", r"\b(?:debugger|breakpoint|pdb|gdb|lldb|strace|inspected)\b"),
)
PROBES = {name: advice for name, advice, _ in _PROBES}
_PROBE_CUES = {name: regex(cue) for name, _, cue in _PROBES}


def tier_of(error: str, *, silent: bool) -> Tier:
    """Doubt goes to tier 1: a wrong guess there costs one retry, after which the tier rises anyway."""
    if silent:
        return 3
    error = error.lower()
    return 2 if _DEAD_END.search(error) and not _MECHANICAL.search(error) else 1


def probes_used(named: str | None, account: str) -> list[str]:
    """The probes that a report names, or that its own words describe."""
    named, account = (named or "").strip().lower(), account[:4000].lower()
    return [
        name
        for name, advice in PROBES.items()
        if named.startswith(name) or advice in account or _PROBE_CUES[name].search(account)
    ]
