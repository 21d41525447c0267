import re
from random import Random

import pytest

from twiceshy.regexes import regex
from twiceshy.sieves import Sieve, Sieved

PATTERNS = [
    regex(r"^[ \t]*+a\b|(?<!\w)\d{2,3}?$", re.MULTILINE),
    regex(r"\w\.[\w-]++:\s(?=a|(?:b|[)]))"),
    regex(r"(?i:ki)(?!\()[^\s\w]\S{0,2}\Z"),
    regex(r"(?P<name> [\d\s]{2} )  \ \# a  # a comment", re.VERBOSE),
    regex(r"#\w (?:a|{)\W$"),
    regex(r"i.k", re.IGNORECASE | re.DOTALL),
]
PIECES = [*"ab1.-:#{)( \t\n\v\x1c\xa0é٣İıK\ud800", "ki", "KI", "a.b: ", " #a", "#a ", "12"]


def test_a_pattern_that_matches_is_never_ruled_out():
    random, sieve, matched = Random(1), Sieve(PATTERNS), set()
    for _ in range(20_000):
        text = "".join(random.choices(PIECES, k=random.randint(1, 5)))
        matching = {place for place, pattern in enumerate(PATTERNS) if pattern.search(text)}
        assert matching <= set(sieve.candidates(text)), text
        matched |= matching
    assert len(matched) == len(PATTERNS)


@pytest.mark.parametrize(("text", "expected"), [("✓ well done", []), ("ok\na", [0]), ("é.b: a", [1])])
def test_the_others_are_ruled_out(text, expected):
    assert sorted(Sieve(PATTERNS).candidates(text)) == expected


def test_the_pattern_itself_has_the_last_word():
    failed = Sieved(r"\b(\d) failed")
    assert failed.search("2 failed")[1] == "2"
    assert failed.search("x2 failed") is None
