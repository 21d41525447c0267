import re

import pytest

from twiceshy.regexes import regex


def test_a_pattern_is_not_compiled_before_its_first_use():
    broken = regex("(")
    assert broken.pattern == "("
    with pytest.raises(re.error):
        broken.search("text")


def test_it_answers_as_the_compiled_pattern_does():
    word = regex(r"[a-z]+", re.IGNORECASE)
    assert word.match("12 Ab", 3)[0] == "Ab"
    assert (word.findall("a B"), word.sub("x", "a B"), word.fullmatch("a B")) == (["a", "B"], "x x", None)
