"""What programs respell from one release or caller to the next. The text keeps it, and the signature does not."""

import re

from twiceshy.fingerprint.causes import is_step
from twiceshy.fingerprint.wording import own_words
from twiceshy.regexes import regex

# Each match starts with one of a few marks, which lets the search skip everything else.
_STYLE = regex(
    r"""['"`:|.](?:
        (?<=['"`])(?<!\w.)(?P<quoted>[\w@./:+-]{1,200}+)['"`]
      | (?<=[:|])(?P<opening>\ (?:(?i:fatal\ error|error|fatal):\ |Got\ )*+(?:[A-Z](?=[a-z']+\ ))?)
      | (?<=\.)(?=$|\ \|\ )
    )""",
    re.VERBOSE,
)
_EXCEPTION = regex(r"(?:\w+\.)*+(?P<name>\w*(?:Error|Exception): )(?P<message>.*)")
_WORDS_OF_A_SENTENCE = 4


def plainly(text: str) -> str:
    """The text without quotes around a name, sentence case, full stops, labels and an exception's module."""
    if ("Error: " in text or "Exception: " in text) and (exception := _EXCEPTION.match(text)):
        message = exception["message"]
        # Libraries pass one sentence on under many classes, and command lines print it under none.
        tells_all = (
            message.count(" ") + 1 >= _WORDS_OF_A_SENTENCE and len(own_words(message)) >= 2 and not is_step(message)
        )
        text = message if tells_all else exception["name"] + message
    return _STYLE.sub(_plain, ": " + text.replace("EADDRINUSE: address already in use", "EADDRINUSE"))[2:]


def _plain(style: re.Match[str]) -> str:
    if opening := style["opening"]:
        return f"{style[0][0]} {opening[-1].strip().lower()}"
    return style["quoted"] or ""
