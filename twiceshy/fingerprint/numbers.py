"""Words with digits in them: codes and names stay, counters and generated ids go."""

import re

# A word, with its sign and any dotted digits, that holds at least one digit.
WITH_DIGITS = re.compile(
    r"(?<![\w])(?:(?<![\w>)\]-])-(?=\d))?(?=[A-Za-z_-]{0,60}+\d)\w++(?:[-.,](?=\d)\w++|-\w++)*+", re.ASCII
)

_CODE_BEFORE = re.compile(
    r"""(?:(?i:status|code|errno|error|err|signal|sqlstate|hresult|http(?:/[\d.]+)?|exit|exited(?:\ with)?
             |returned|responded(?:\ with)?|response|status\ of)["']?\ ?[:=]?\ ?[\[("']?
          |^\w+:\ \(|Error:\ \(|^\()$""",
    re.VERBOSE,
)
_CODE = re.compile(r"-?\d{1,5}|\d[\dA-Z]{4}|0x[0-9A-Fa-f]{1,8}")
_REASON_PHRASE = re.compile(
    r""":?\ \(?(?:Bad\ |Unauthori|Payment|Forbidden|Not\ |Method|Request\ |Conflict|Gone|Precondition|Payload|Content\ Too
    |Unsupported|Unprocessable|Too\ Many|Internal|Service\ Un|Gateway|Client\ Error|Server\ Error|Moved|error\b|status\b)""",
    re.VERBOSE | re.IGNORECASE,
)
_DIAGNOSTIC_CODE = re.compile(r"[A-Z]{1,7}\d{3,5}|[A-Z]{2,6}-\d{4,5}|(?i:utf-?(?:8|16|32)|sha-?\d{1,3}|x86_64|latin-1)")
_NUMBER = re.compile(r"-?[\d.,_-]+(?:e[-+]?\d+)?|0[xX][0-9a-fA-F]+|[0-9a-f]{6,}|[0-9A-F]{6,}|v?\d+(?:\.\d+)+[\w.-]*")
_PINNED_BEFORE = re.compile(r"[A-Za-z\]](?:[=<>~!]=|@[\^~]?)$")
_VERSION = re.compile(r"\d{1,4}(?:\.\d{1,4}){1,2}")
# One short run of digits, as in python3.12, address_2 or h5py.
_NAME = re.compile(r"(?=.*[A-Za-z])[A-Za-z_-]*+\d{1,3}(?:\.\d{1,2})?[A-Za-z_-]*+")
_PLAIN_PART = re.compile(r"[A-Za-z]*+(?:(?<=[A-Za-z])\d{1,2}[A-Za-z]*+)?")
_HEX = re.compile(r"[0-9a-fA-F]+|[A-Z]\d+")
_GENERATED_PART = re.compile(r"(?=.*[A-Za-z])\w{7,}")
_SEPARATOR = re.compile(r"([_.,-]+)")
_NAMES_A_THING = re.compile(
    r"(?i:no such|no module|not found|unknown|undefined|undeclared|not defined|missing|not exist|cannot find|no matching"
    r"|could not find|unable to (?:find|locate)|unrecogni)"
)
_QUOTES = "'\"`‘“"


def mask_word(match: re.Match[str]) -> str:
    word, line, start = match[0], match.string, match.start()
    if _CODE.fullmatch(word):
        is_code = _CODE_BEFORE.search(line, max(start - 20, 0), start) or (
            len(word) == 3 and word[0] in "345" and (_REASON_PHRASE.match(line, match.end()) or len(line) == 3)
        )
        return word if is_code else "N"
    if _DIAGNOSTIC_CODE.fullmatch(word):
        return word
    if _NUMBER.fullmatch(word):
        return word if _VERSION.fullmatch(word) and _PINNED_BEFORE.search(line, max(start - 3, 0), start) else "N"
    if line.startswith("FAILED ") and len(word) < 120 and word.lower().startswith("test"):
        return word
    if _NAME.fullmatch(word) and (
        (start and line[start - 1] in _QUOTES) or _NAMES_A_THING.search(line, max(start - 60, 0), match.end() + 40)
    ):
        return word
    return _mask_parts(word)


def _mask_parts(word: str) -> str:
    """Keeps the readable stem of names such as gift_card_5094406 or orders-8b004788f-feehs."""
    pieces = _SEPARATOR.split(word)
    for index in range(0, len(pieces), 2):
        part = pieces[index]
        if not part or part.isalpha() or (_PLAIN_PART.fullmatch(part) and not _HEX.fullmatch(part)):
            continue
        stem = "".join(pieces[: index - 1]) + pieces[index - 1][0] if index else ""
        if _GENERATED_PART.fullmatch(part) or not any(later.isalpha() for later in pieces[index:]):
            return f"{stem}N"  # what follows a generated part is usually generated too
        pieces[index] = "N"
    return "".join(pieces)
