"""Programs report a failure at every level that it passes through. Only the reason is the same each time.

"Failed to build project shop" names a step, and "invalid target release: 21" a reason. A step counts only where no
reason can stand without it, as in "could not open a.yml: permission denied".
"""

import re
from functools import lru_cache
from itertools import permutations

from twiceshy.fingerprint.wording import complains, is_closed, is_specific, names_something
from twiceshy.regexes import regex
from twiceshy.sieves import Sieve

_STEP = regex(
    r"""(?:^|(?<=:\ ))(?:[×✗✘>*]\ )?(?:
        (?:failed|unable|could\ not|couldn't|(?P<unable>cannot|can't))\ (?:to\ )?(?P<verb>\w+)
      | (?:an?\ )?(?:\w+\ ?)??(?:error|problem|exception|failure)
        \ (?:\w+ing|occurred|while|during|when|in|from|at)\b
      | (?:[^\s:]++\ ){1,7}?failed\b(?=\.?$|:|\ -\ |\ (?:for|with|in|on|at|to|while|\w+ing)\b)
      | resource\ mapping\ not\ found | https?://
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_MAY_BE_STEP = Sieve([_STEP])
# What cannot be found or reached is the reason itself.
_SEARCHES = frozenset({"find", "locate", "connect"})
_UNREACHED = regex(r"(?i)(?:find|locate|connect|resolve|import)\b(?! all )")
_GIVES_A_REASON = regex(r"[.:;] \S++ \S|because|due to| - ")
# Any number that masking has left is a code.
_CODE = regex(r"(?<![\w./-])[A-Z]{0,6}-?\d+(?![\w./])")
_CLASS = regex(r"(?:caused by )?[\w.$]*(?:Error|Exception): ")
_ASIDE = regex(r" \([^()]*+\)")
_LABEL = regex(r"[\w.$]*[a-z][A-Z]\w+: ")
# A colon before a quoted value labels that value.
_END_OF_STEP = regex(r'(?:: (?!"[^"]{0,200}"(?: \w+: | from ))|(?<=failed) - )(?:(?i:error|fatal): )*')
# As in `caused by KeyError: 'sku'`.
_WORDS_OF_A_VALUE = 3
# As in `job: fatal error: failed to sync`.
_WORDS_OF_A_LABEL = 3
# Nothing that names a step is this long, and the search stays linear.
_MAX_STEPS_CHARS = 1000
_MAX_REMEMBERED_CHARS = 300


def without_steps(statement: str) -> str:
    """`step: step: reason` as its reason, under the exception's class if it has one."""
    if ": " not in statement and " - " not in statement:
        return statement
    return _remembered(statement) if len(statement) <= _MAX_REMEMBERED_CHARS else _without_steps(statement)


def _without_steps(statement: str) -> str:
    if not _MAY_BE_STEP.candidates(statement[:_MAX_STEPS_CHARS]):
        return statement
    for step in reversed(list(_STEP.finditer(statement, 0, _MAX_STEPS_CHARS))):
        end = _END_OF_STEP.search(statement, step.end())
        if not end or (step["verb"] or "").lower() in _SEARCHES:
            continue
        steps, reason = statement[: end.start()], statement[end.end() :]
        if is_closed(steps) and not _CODE.search(steps) and is_reason(_ASIDE.sub("", reason)):
            named = None if _LABEL.match(reason) else _CLASS.match(statement)
            return (named[0] if named else "") + reason
    return statement


# Errors that differ before masking are mostly the same after it.
_remembered = lru_cache(maxsize=4096)(_without_steps)


def reasons_among(statements: list[str]) -> list[str]:
    """The statements without those that only name a step, if another says why it failed."""
    if not any(map(is_reason, statements)):
        return statements
    reasons = [statement for statement in statements if not is_step(statement)]
    return [reasons[0].removeprefix("caused by "), *reasons[1:]]


def without_repeats(statements: list[str]) -> list[str]:
    """Of two statements where one quotes the other, as a log line may quote an exception, the one that says enough."""
    said = {
        statement: f" {statement.removeprefix('caused by ').rstrip('.')} ".replace(": ", " ")
        for statement in statements
    }
    kept = dict.fromkeys(statements)
    for quoted, quoting in permutations(statements, 2):
        if said[quoted] in said[quoting] and quoted in kept and quoting in kept:
            del kept[quoting if said[quoting].endswith(said[quoted]) and is_reason(quoted) else quoted]
    return list(kept)


def is_step(text: str) -> bool:
    """Whether the text says what failed and nothing of why."""
    step = _STEP.search(text, 0, _MAX_STEPS_CHARS)
    if not step or step["unable"] or _GIVES_A_REASON.search(text, step.end()):
        return False
    if step["verb"] and _UNREACHED.match(text, step.start("verb")):
        return False
    return text.count(" ", 0, step.start()) <= _WORDS_OF_A_LABEL


def is_reason(text: str) -> bool:
    """Whether the text says why, in words that need no step to be understood."""
    is_sentence = complains(text) or (_CLASS.match(text) is not None and text.count(" ") > _WORDS_OF_A_VALUE)
    return is_sentence and is_specific(text) and not is_step(text)


def tells_all(text: str) -> bool:
    """Whether the text says both what is wrong and with what, so that the lines after it can only elaborate."""
    return names_something(text) and is_reason(text) and not text.endswith(":")
