"""Advice changes with a program's version and the system it runs on, so it is no part of the error."""

import re
from itertools import islice

from twiceshy.fingerprint.causes import is_step, tells_all
from twiceshy.fingerprint.wording import complains, is_closed, names_something, own_words
from twiceshy.regexes import regex

_ORDER = r"""(?:Please|Try|Consider|Use|Run|Re-?run|Retry|Check|Make\ sure|Ensure|Verify|Set|Add|Remove|(?:I|Rei)nstall
    |Define|Specify|Provide|Pass|Update|Upgrade|Fix|Enable|Change|Configure|Delete|Wait|Contact|Instead|Do\ not
    |(?:Get|Read|Download|Commit|Create|Move|Rename|Start|Restart|Choose|Select|Open)(?=\ (?:it|the|them|your|an?)\ )
    |You\ (?:can|may|might|could|should|must|need|will|probably|likely|also|have\ to))
    (?![\w:'-])(?!\ (?:of|failed|error|is|was|has|not)\b)"""
_REMARK = r"""(?:See|Visit|Refer|Consult|Read\ more|Learn\ more|Get\ more|More\ (?:info|detail)\w*|Here\ is
    |For\ (?:more|further|details|help|a\ full|additional)|To\ [a-z]{2,}(?=\ )|If|Alternatively|Otherwise|Perhaps|Maybe
    |(?:Did|Do|Have|Are)\ you|Is\ (?:the|it|your|there|an?)|Does\ the|Note(?=:)|Hint(?=:)
    |(?:This|It)\ (?:is\ )?(?:usually|probably|likely|most\ likely|often|typically|may|might|can|could))\b"""
_OPENS_LINE = regex(
    rf"\s*+(?:\[ERROR\]\ +|[a-z]+\ ERROR\ |[*>]\ |╰─>\ )?(?:{_ORDER}|{_REMARK}|(?:please|ensure|consider|try)\ )",
    re.VERBOSE,
)
# Each match starts with a punctuation mark, which lets the search skip everything else.
_AFTERTHOUGHT = regex(
    rf"""[.!?,;(>')-](?:
        (?<=[.!?')])\ (?:(?P<order>{_ORDER})|{_REMARK})
      | (?<=[a-z'"`)]\.)\ (?=[A-Z])(?P<sentence>)
      | (?<=[,;.-])\ (?:did\ you|please|try|consider|perhaps|maybe|see\ |make\ sure|to\ add|but\ can\ |you\ (?:can|may))
      | (?<=\ \()(?:[Dd]id\ you|[Dd]o\ you|you\ may|try\ |see\ |use\ |run\ )
      | (?<=\ ->)\ \[Help
    )""",
    re.VERBOSE,
)
_MEASURES = regex(r"[\w ,]{0,80}?(?:<size>|<time>| N\b)")
_MAX_SENTENCES = 5


def is_advice(line: str) -> bool:
    """Whether a line that comes after an error tells the reader what to do about it."""
    return _OPENS_LINE.match(line) is not None


def without_advice(line: str) -> str:
    """A line up to the advice, measurements or elaboration that follow its complaint."""
    if not _AFTERTHOUGHT.search(line):
        return line
    for found in islice(_AFTERTHOUGHT.finditer(line), _MAX_SENTENCES):
        said = line[: found.start() + (found[0][0] in ".')")].removesuffix(" -").rstrip()
        if (complains(said) or "Error" in said) and is_closed(said) and _adds_nothing(found, said):
            return said
    return line


def _adds_nothing(found: re.Match[str], said: str) -> bool:
    rest = found.string[found.end() :]
    if found["sentence"] is not None:
        return tells_all(said) or bool(_MEASURES.match(rest) and own_words(said) and not is_step(said))
    # In "Not configured. Set DATABASE_URL", only the advice says what is missing.
    is_the_news = found["order"] and names_something(" ".join(rest.replace(" the ", " ").split()[:2]))
    return not is_the_news or names_something(said) or "://" in rest
