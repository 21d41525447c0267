"""Secrets that follow their name: NAME=value, NAME: value, JSON, headers, long flags and XML."""

import re
from functools import cache

from twiceshy.schemas.secret_names import MAYBE_SECRET, NAME_CUES, NOT_SECRET, SECRET, looks_generated, secrecy, words

REDACTED = "[REDACTED]"

_NAMED = r"""(?x)
    (?:(?<![\w.-])|(?<=\\[nrt]))(?!(?<=\\)[nrt])
    (?=[\w.-]*?(?i:CUES))
    (?P<name>[\w.-]++)
    (?P<link>
        (?:\\{0,8}["'])?\]?[ \t]{0,40}(?:=>|:=|=(?!=)|:(?!:)(?:\ (?:str|string)\ =)?|%3[dD])[ \t]*+
      | \\{0,8}["'],[ \t]{0,4}(?:\\{0,8}["']value\\{0,8}["']:\ ?)?(?=\\{0,8}["'])
      | >(?=[^<\s][^<\n]{0,500}</)
      | [ \t]++(?:(?:is|was|provided:|used:|given:)\ )?
    )""".replace("CUES", "|".join(NAME_CUES))
_OPENING = r"""(?:[\[(]\s{0,40}|[bruf]|SecretStr\()?(\\{0,8}+)(["'`])"""
# Punctuation ends a bare value only where what follows shows that it is no part of it.
_BARE = r"""(?x)(?:
    [^\s\x00-\x1f"'`\\,;&<)\]}]
  | \\(?![nrt"'\\]|x1b|u001b)
  | ["'`](?=\w)
  | [,;&](?![\s"'&]|\\|$|[\w.-]{1,40}[=:]|\w{1,20}\ \w{1,20}=)
  | [)\]}](?=[\w!@\#$%^*(])
  | <(?!/)
)+"""
_CONNECTION_STRING_VALUE = r"""\{[^}\r\n]{0,200}\}|[^;\r\n"'=]{1,200}(?=;\w|;\s*$|;["'])"""
_WORDS_TO_LINE_END = r"[^\s,]++(?: [a-zA-Z]+){1,20}(?![^\r\n])"
_SCHEME = r"(?i)(?:bearer|basic|token|bot|negotiate|ntlm|apikey|api-key|key|splunk|ssws|dpop)[ \t]+"
_REST_OF_HEADER = r"""(?:[^\r\n"'\\]|(?<==)\\?"[^"\r\n]*"|\\(?![nr"']))+"""
_REFERENCE = (
    r"\$[A-Z_]{2}[A-Z_0-9]*|\$\{[A-Za-z_]\w*\}?|\$\{\{.*|\$\(.*|%[A-Z_]+%|%s|\{\{.*|\{[a-z_.]*\}?|<[a-zA-Z_ -]+>"
)
_CODE = r"(?:self|this|os|process|settings|config|args|request|options)\.[a-zA-Z_]|[A-Za-z]+[._][A-Za-z_.]+[(\[]"
_NOTHING = words("none null nil undefined true false")
# What follows a name in a complaint, a prompt or a type annotation.
_PROSE = words(
    """a an the this that is was are must should can cannot can't could may will does has have not no yes and or to for
    of in on if it with when unbound parameter argument option flag field value required requires missing invalid
    incorrect wrong empty expired expected unknown unset too failed error permission access command connection unable
    str string int bool boolean bytes optional any instead input authentication denied sorry please provided
    await new number signature"""
)
_PARSER_WORDS = words("unexpected expected illegal unknown unrecognized unrecognised next last current near stray")


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compiled on first use, so that a hook with nothing to redact never pays for it."""
    return re.compile(pattern)


def redact_named_values(text: str) -> str:
    pieces, done = [], 0
    for named in compiled(_NAMED).finditer(text):
        if named.start() >= done and (span := _secret_after(named, text)):
            pieces += [text[done : span[0]], REDACTED]
            done = span[1]
    return "".join(pieces) + text[done:] if pieces else text


def is_placeholder(value: str) -> bool:
    """Nothing, or a reference to a secret that is kept elsewhere."""
    return not value or value == REDACTED or bool(compiled(_REFERENCE).fullmatch(value))


def _secret_after(named: re.Match[str], text: str) -> tuple[int, int] | None:
    name, link, start = named["name"], named["link"], named.end()
    before = text[max(0, named.start() - 24) : named.start()]
    level = secrecy(name)
    if name.lower() == "key":
        level = SECRET if before.endswith(("?", "&")) else secrecy(_last_word(before) + " key")
        level = NOT_SECRET if level == MAYBE_SECRET else level
    if level == NOT_SECRET or text.startswith(REDACTED, start):
        return None
    flag = name.startswith("-")
    if link[0] in " \t" and not link.strip().startswith(("=", ":")) and not flag:
        return _in_a_sentence(name, link, before, text, start)
    if link == ">":
        return (start, text.index("</", start)) if level == SECRET and before.endswith("<") else None
    # After a comma the next string is a value only in an argv, a (header, value) pair or {name, value}.
    if "," in link and not (flag or "value" in link or _is_header(name)):
        return None
    if opening := compiled(_OPENING).match(text, start):
        return _quoted(opening, text, level, name, link, before)
    return _bare(text, start, level, name, link, before)


def _quoted(opening: re.Match[str], text: str, level: int, name: str, link: str, before: str) -> tuple[int, int] | None:
    start, end = opening.end(), _closing(opening, text)
    value = text[start:end]
    if is_placeholder(value) or (name.startswith("-") and "," in link and value.startswith("--")):
        return None
    # The quote may be one that closes a longer string: input("Password: "), or "?token=" + token.
    if link[0] not in "\\\"'" and before.count(opening[2]) % 2 and value[0] in " ),;+]}":
        return None
    # A list of sentences under a field's name is a validation report.
    if opening[0][0] in "[(" and " " in value:
        return None
    doubtful = level == MAYBE_SECRET or (":" in link and _is_parsers_token(name, before))
    return None if doubtful and not looks_generated(value) else (start, end)


def _closing(opening: re.Match[str], text: str) -> int:
    """Where a quoted value ends: at a quote escaped as deeply as the opening one, else with its line."""
    depth = len(opening[1])
    for found in compiled(rf"(?<!\\)(\\*+){opening[2]}|[\r\n]").finditer(text, opening.end()):
        if found[1] is None:
            return found.start()
        if len(found[1]) % (2 * depth + 2) == depth:
            return found.end() - 1 - depth
    return len(text)


def _bare(text: str, start: int, level: int, name: str, link: str, before: str) -> tuple[int, int] | None:
    lowered = name.lower()
    if lowered.endswith("authorization") and (scheme := compiled(_SCHEME).match(text, start)):
        start, link = scheme.end(), "="
    # Only a bounded look decides, so that a long value full of names is not read once for each.
    glimpse = compiled(_BARE).match(text, start, start + 200)
    if not glimpse or text.startswith(REDACTED, start) or _is_ordinary(glimpse, level, name, link, before):
        return None
    extent = _BARE
    if lowered.endswith("cookie") or glimpse[0].startswith(("Digest", "OAuth", "AWS4-")):
        extent = _REST_OF_HEADER
    elif before.endswith(("?", "&")):
        extent = r"""[^\s&"'\\<>)]+"""
    elif before.endswith(";") and link == "=":
        extent = _CONNECTION_STRING_VALUE
    elif lowered.endswith(("password", "passphrase")) and ":" in link and not before.rpartition("\n")[2].strip():
        extent = _WORDS_TO_LINE_END
    return (compiled(extent).match(text, start) or compiled(_BARE).match(text, start) or glimpse).span()


def _is_ordinary(glimpse: re.Match[str], level: int, name: str, link: str, before: str) -> bool:
    value, lowered = glimpse[0], name.lower()
    word, after = value.lower().rstrip(".:!?"), glimpse.string[glimpse.end() : glimpse.end() + 1]
    if word in _NOTHING or is_placeholder(value) or value in ("{", "[", "(", "|", ">"):
        return True
    # NAME=value is a shell's or an env file's line, where a value that looks like code is still a value.
    if compiled(_CODE).match(value) and (link != "=" or not name.isupper() or value.startswith(("os.", "process."))):
        return True
    if level == MAYBE_SECRET:
        return not looks_generated(value)
    if lowered.endswith("pwd") and compiled(r"/|[A-Za-z]:").match(value):
        return True
    if link == "=":
        return (value == name and after in (",", ")")) or (lowered == "pass" and value.isdigit() and len(value) < 4)
    if word in _PROSE or compiled(r"[A-Za-z_]+(?:\(|\[)").match(value):
        return True
    if name.startswith("-") and "=" not in link:
        return value.startswith(("-", "<", "|", "[")) or value == name.strip("-").upper().replace("-", "_")
    if ":" not in link:
        return False
    if lowered.endswith("cookie"):
        return "=" not in value and not looks_generated(value)
    # A path with a line number, an ARN, or a test report's verdict.
    if lowered == "pass" or before.endswith(("/", ":")) or _is_parsers_token(name, before):
        return not looks_generated(value)
    # "failed to refresh token: connection refused"
    in_sentence = name.isalpha() and _last_word(before) and not lowered.startswith("pass")
    return bool(in_sentence and compiled(r"[A-Za-z][a-z]{0,13}[.:]?|\W+|\d{1,3}").fullmatch(value))


def _in_a_sentence(name: str, link: str, before: str, text: str, start: int) -> tuple[int, int] | None:
    """With only a space after the name, the value or its setting has to show that it is a secret."""
    lowered = name.lower()
    opening = compiled(r"""(\\{0,8}+)(["'`])""").match(text, start)
    start = opening.end() if opening else start
    glimpse = compiled(_BARE).match(text, start, start + 200)
    if not glimpse or text.startswith(REDACTED, start) or is_placeholder(glimpse[0]):
        return None
    value = glimpse[0]
    if value.lower().rstrip(".") in _PROSE or secrecy(name) == MAYBE_SECRET:
        return None
    password = lowered in ("password", "passphrase", "requirepass", "masterauth")
    if opening and password and value[0].isalnum():
        return start, _closing(opening, text)
    setting = compiled(r"(?:\blogin \S+\s+|\bENV |\bset |\bsetenv )$").search(before) and (password or "_" in name)
    odd_password = password and compiled(r"[A-Za-z]+[0-9@#$%!]\S*").fullmatch(value)
    if setting or odd_password or link.endswith(": ") or looks_generated(value.rstrip(".")):
        return (compiled(_BARE).match(text, start) or glimpse).span()
    return None


def _last_word(before: str) -> str:
    found = compiled(r"([A-Za-z]+) \Z").search(before)
    return found[1].lower() if found else ""


def _is_parsers_token(name: str, before: str) -> bool:
    return name.lower() == "token" and _last_word(before) in _PARSER_WORDS | {"invalid", "bad"}


def _is_header(name: str) -> bool:
    return name.lower().startswith(("x-", "authorization", "proxy-authorization"))
