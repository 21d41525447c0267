"""The whole path from raw output to one line: clean, choose the lines, mask them, join them."""

import msgspec

from twiceshy.fingerprint.cleaning import Output, clean
from twiceshy.fingerprint.lines import Pick
from twiceshy.fingerprint.masks import Observer, mask
from twiceshy.fingerprint.shapes import choose
from twiceshy.schemas.clipping import clip
from twiceshy.schemas.redaction import redact

MAX_STATEMENTS = 12


class Normalised(msgspec.Struct):
    text: str
    shape: str
    picks: list[Pick]
    output: Output


def normalise(error: str, exit_code: int | None, observe: Observer | None = None) -> Normalised:
    # The same steps as a producer's, so a raw error and its stored form agree.
    output = clean(clip(redact(error)), exit_code)
    shape, picks = choose(output)
    statements: dict[str, None] = {}
    for used, (_, line) in enumerate(picks):
        if len(statements) == MAX_STATEMENTS:
            picks = picks[:used]
            break
        # Colour codes may have hidden a secret from the first pass.
        if statement := mask(redact(line) if "\x1b" in error else line, observe):
            statements[statement] = None
    return Normalised(" | ".join(statements) or _silence(shape, output.exit_code), shape, picks, output)


def _silence(shape: str, exit_code: int | None) -> str:
    said = "no error message" if shape == "no-error-stated" else "no output"
    return said if exit_code is None else f"exit code {exit_code}, {said}"
