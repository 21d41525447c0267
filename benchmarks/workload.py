"""Seeded one-line failures with a known number of distinct signatures, for the speed benchmark."""

from collections.abc import Iterator
from random import Random
from typing import Any

import msgspec

_SYLLABLES = [consonant + vowel for consonant in "bdgklmnprstvz" for vowel in "aiou"]
_KINDS = (
    ("shell", "bash: line {n}: {name}: command not found", "{name} --jobs {n}", "run {name} on the build host"),
    ("python", "ModuleNotFoundError: No module named '{name}'", "python jobs/{name}.py", "import {name} in the job"),
    ("sql", 'ERROR: relation "{name}" does not exist', "SELECT * FROM {name} LIMIT {n}", "count the rows of {name}"),
    ("http", "GET /v1/{name} failed with status code 404 after {n}ms", "/v1/{name}", "fetch {name} from the API"),
    ("python", "KeyError: '{name}'", "python report.py --by {name}", "group the report by {name}"),
)
EVENTS_PER_SESSION = 30


def name(mistake: int) -> str:
    """Letters only, since the fingerprint masks numbers."""
    return "".join(_SYLLABLES[mistake // len(_SYLLABLES) ** place % len(_SYLLABLES)] for place in range(4))


def call(mistake: int, random: Random) -> dict[str, Any]:
    """The arguments of `record_failure` for one occurrence, with its own volatile number."""
    tool, error, args, _ = _KINDS[mistake % len(_KINDS)]
    values = {"name": name(mistake), "n": random.randrange(1, 1000)}
    return {"tool": tool, "error": error.format(**values), "args": args.format(**values)}


def request(mistake: int) -> str:
    return "please " + _KINDS[mistake % len(_KINDS)][3].format(name=name(mistake))


def failures(events: int, signatures: int, *, with_calls: bool, seed: int = 1) -> Iterator[bytes]:
    """Each signature equally often, shuffled. `with_calls` adds what the SDK sends: an id, a session and arguments."""
    random = Random(seed)
    mistakes = [number % signatures for number in range(events)]
    random.shuffle(mistakes)
    for number, mistake in enumerate(mistakes):
        event = {"type": "failure", **call(mistake, random)}
        if with_calls:
            event |= {"id": f"{random.getrandbits(80):020x}", "session": f"run-{number // EVENTS_PER_SESSION}"}
        else:
            del event["args"]
        yield msgspec.json.encode(event)


def output(random: Random) -> str:
    """About 1.3 KB, as of a test run that went well."""
    return "\n".join(f"ok  \tshop/internal/{name(random.randrange(1000))}\t{random.random():.3f}s" for _ in range(40))
