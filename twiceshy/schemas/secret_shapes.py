"""Secrets known by their own shape or by the program that takes them. Each rule runs only if a cue is in the text."""

import re
from collections.abc import Callable
from functools import partial

from twiceshy.schemas.secret_names import NAME_CUES, looks_generated
from twiceshy.schemas.secret_values import REDACTED, compiled, is_placeholder, redact_named_values

# Cues are lower case and hold nothing that JSON may escape, so they are found in a document's raw text too.
Rule = tuple[tuple[str, ...], Callable[[str], str]]

_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%3D)|(?<=%20)|(?<=[\[;]\dm)|(?<=[\[;]\d\dm))"
_VENDOR_PREFIXES = (
    *("sk-", "sk_", "rk_live_", "rk_test_", "whsec_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"),
    *("glpat-", "glrt-", "gldt-", "glptt-", "glsa_", "xoxb-", "xoxp-", "xoxa-", "xoxs-", "xoxr-", "xoxc-", "xoxe-"),
    *("xapp-", "hf_", "npm_", "pypi-Ag", "gsk_", "xai-", "pplx-", "r8_", "nvapi-", "tvly-", "lsv2_", "pcsk_"),
    *("AIza", "GOCSPX-", "dop_v1_", "doo_v1_", "shpat_", "shpss_", "shpca_", "sq0atp-", "sq0csp-", "lin_api_"),
    *("ntn_", "sbp_", "sb_secret_", "dckr_pat_", "tskey-", "figd_", "PMAK-", "sntrys_", "sntryu_", "ATATT3"),
    "AGE-SECRET-KEY-",
)
_KEY_LABEL = r"[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_BREAK = r"(?:\s|\\{1,4}[nr])"
_KEY_BODY = r"(?:[A-Za-z0-9+/=]|\\/)"

# For each program, the flags whose value is a secret although their name does not say so.
PROGRAM_FLAGS = {
    "curl": ("-u", "--user", "-U", "--proxy-user", "-b", "--oauth2-bearer"),
    "sshpass": ("-p",),
    "redis-cli": ("-a",),
    "valkey-cli": ("-a",),
    "login": ("-p",),
    "mongo": ("-p",),
    "sqlcmd": ("-P",),
    "ldap": ("-w",),
    "zip": ("-P",),
    "mysql": ("-p",),
    "mariadb": ("-p",),
}
# With these, `-p word` asks for the password and names a database.
ATTACHED_ONLY = ("mysql", "mariadb")
_REST_OF_COMMAND = r"""(?:\\\r?\n|(?<=[\s=])'[^'\n]*'|(?<=[\s=])"[^"\n]*"|[^\n|;&]|[|;&](?=\w))*"""


def _hide(pattern: str, accept: Callable[[str], object] = bool) -> Callable[[str], str]:
    """Replace the last group of `pattern` that matched, or all of the match if it has no groups."""

    def replace(found: re.Match[str]) -> str:
        start, end = found.span(found.lastindex or 0)
        text, value = found.string, found.string[start:end]
        if text.startswith(REDACTED, start) or is_placeholder(value) or not accept(value):
            return found[0]
        return text[found.start() : start] + REDACTED + text[end : found.end()]

    return lambda text: compiled(pattern).sub(replace, text)


def _hide_flags(program: str, text: str) -> str:
    flags = "|".join(PROGRAM_FLAGS[program])
    gap = "" if program in ATTACHED_ONLY else r"""(?:["'], ?|[ =]{0,8})"""
    value = r"""(?:\\?"([^"\n]+?)\\?"|'([^'\n]+)'|([^\s"'\\,\]-][^\s"'\\]*))"""
    hide = _hide(rf"""(?<=[\s"'])(?:{flags})(?!-|(?<=--user)\w){gap}{value}""", partial(takes_secret, program))
    rest = r"""[^\n]{0,40}?-p ?(?:'[^'\n]*'|"[^"\n]*"|\S*)""" if program == "sshpass" else _REST_OF_COMMAND
    start = "(?:un)?zip" if program == "zip" else program
    # In `find -name mysql -print` it is no program.
    command = rf"""{_START}(?<!name )(?<!name ["']){start}[a-z]{{0,10}}(?:\.exe)?(?=[\s"']){rest}"""
    return compiled(command).sub(lambda found: hide(found[0]), text)


def takes_secret(program: str, value: str) -> bool:
    """curl's flags also take a bare user name or a cookie file."""
    return program != "curl" or ":" in value or "=" in value or looks_generated(value)


def _is_no_word(value: str) -> bool:
    return not compiled(r"[A-Za-z][a-z]{0,14}[.:]?|[a-z_]+=|[a-z]+-[a-z]+").fullmatch(value)


def _is_no_identifier(token: str) -> bool:
    """`sk-learn-compatible-estimator` and `npm_config_user_agent` have a vendor's prefix, and only words after it."""
    return bool(compiled(r"[A-Za-z0-9]{16}").search(token)) or looks_generated(token[4:])


RULES: tuple[Rule, ...] = (
    (
        ("private key",),
        _hide(
            # Whole; then cut off at the end, where only lines that look like a key's are taken.
            rf"-----BEGIN{_KEY_LABEL}(?:(?:[^-]|-(?!----))*+-----END{_KEY_LABEL}"
            rf"|(?:{_BREAK}++(?:Proc-Type|DEK-Info|Version|Comment): [\w,. -]*+)*"
            rf"(?:{_BREAK}*+(?:{_KEY_BODY}{{16,}}+|{_KEY_BODY}++(?![^\r\n\\\"'.])))*)"
        ),
    ),
    (
        ("private key",),
        # The end of a key whose start was cut off. The match is greedy so that no run of lines is read twice.
        _hide(
            rf"{_KEY_BODY}{{16,}}+(?:{_BREAK}++{_KEY_BODY}++)*+{_BREAK}*+(?:-----END{_KEY_LABEL})?",
            lambda lines: lines.endswith("-----"),
        ),
    ),
    (
        ("hook",),
        _hide(
            r"(?:hooks\.slack\.com\\?/\w{1,20}|discord(?:app)?\.com\\?/api\\?/webhooks|hooks\.zapier\.com\\?/hooks"
            r"|office\.com\\?/webhook(?:b2)?)\\?/((?:[\w@/-]|\\/)+)"
        ),
    ),
    # The password runs to the last @ of the authority, since people leave theirs unescaped.
    (("@",), _hide(r""":(?:\\?/){2}[^\s:/"'\[]{0,200}:(?!\d{1,5}/)((?:(?!://)[^\s"/]|/(?=[^\s@/?]{1,40}@))+)@""")),
    (("@",), _hide(r":(?:\\?/){2}([\w-]{20,}+)@", looks_generated)),
    (("@tcp(",), _hide(r"(?<![^\s\"'=])[\w.-]{1,64}:(\S{1,200})@tcp\(")),
    (("jdbc:oracle",), _hide(r"jdbc:oracle:\w{1,8}:\w{1,64}/([^\s@]{1,200})@")),
    (("sig=", "signature="), _hide(r"(?i)(?:[?&]|&amp;)(?:sig|(?:x-amz-|x-goog-)?signature)=([^\s&\"'\\<>)]+)")),
    (("auth",), _hide(r"""(?:auth=|BasicAuth|DigestAuth)\(["'][^"'\n]{0,200}["'], ?["']([^"'\n]+)""")),
    (("identified ",), _hide(r"""(?i)\bidentified (?:with \w{1,40} )?by \\?["']([^"'\n\\]+)""")),
    (("pass:",), _hide(r"-pass(?:in|out)? pass:(\S+)")),
    *(((program,), partial(_hide_flags, program)) for program in PROGRAM_FLAGS),
    (NAME_CUES, redact_named_values),
    # Shapes come last: a name or a flag knows better where its value ends.
    (("bearer",), _hide(rf"(?i){_START}bearer(?:[ \t]+|%20)([\w.~+/|:-]*[\w~+/-]=*)", _is_no_word)),
    (("basic ",), _hide(r"\bBasic ([A-Za-z0-9+/]{8,}+={0,2})(?![\w-])", lambda v: "=" in v or looks_generated(v))),
    (
        tuple(prefix.lower() for prefix in _VENDOR_PREFIXES),
        _hide(rf"{_START}(?:{'|'.join(_VENDOR_PREFIXES)})[A-Za-z0-9_*-]{{16,}}", _is_no_identifier),
    ),
    (("akia", "asia"), _hide(rf"{_START}A[KS]IA[A-Z0-9]{{16}}(?![A-Za-z0-9])")),
    (("ya29.", "hvs.", "sg."), _hide(rf"{_START}(?:ya29|hvs|SG)\.[\w-]{{16,}}(?:\.[\w-]+)*", looks_generated)),
    (("dapi",), _hide(rf"{_START}dapi[0-9a-f]{{32}}")),
    ((":aa",), _hide(r"(?<!\d)\d{8,10}:AA[\w-]{30,}")),
    (("eyj",), _hide(rf"{_START}eyJ[\w-]{{8,}}+(?:\.[\w-]*+){{0,4}}", lambda token: "." in token)),
)
