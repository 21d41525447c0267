import json

import pytest

from twiceshy.producers.corrections import configured_classifier, is_correction, user_message
from twiceshy.schemas.errors import InvalidInput
from twiceshy.schemas.events import Correction, Request


@pytest.mark.parametrize(
    "text",
    [
        "no, use uv not pip",
        "it didn’t work",
        "doesnt work",
        "That's wrong.",
        "You forgot the migration",
        "still failing",
        "Why did you delete the tests?",
        "that's too slow, can you cache it?",
        "use pathlib, not os.path",
        "I asked for a table",
        "try again",
        "<system-reminder>be brief</system-reminder>\nnope, the other file",
        "```\n" + "log line\n" * 5000 + "```\nthat did not help",
    ],
    ids=lambda text: text[:30],
)
def test_a_correction(text):
    assert is_correction(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "no problem",
        "No, thanks",
        "no dialog appeared",
        "if it times out, try again",
        "is that wrong?",
        "what is wrong with this function?",
        "/review that's wrong",
        "correct me if I'm wrong, but this is linear",
        "I was wrong, keep it",
        "add a test for when the password is wrong",
        'print "that is wrong" for a bad guess',
        "don't forget to commit",
        "the server is not running",
    ],
)
def test_no_correction(text):
    assert not is_correction(text)


@pytest.mark.parametrize(
    "text",
    [" \n", "/clear", "<command-name>/clear</command-name>", "[Request interrupted by user]", "<bash-stdout>cut off"],
)
def test_what_no_person_asked_is_no_event(text):
    assert user_message(text, classifier=lambda _: True) is None


def test_a_message_becomes_a_request_or_a_correction():
    assert user_message("/etc/hosts needs a line", session="s") == Request(text="/etc/hosts needs a line", session="s")
    assert user_message("<div> or <span>?") == Request(text="<div> or <span>?")
    assert user_message("falsch", classifier=lambda text: text == "falsch") == Correction(message="falsch")


def test_the_classifier_comes_from_the_environment(monkeypatch):
    monkeypatch.delenv("TWICESHY_CLASSIFIER", raising=False)
    assert configured_classifier() is is_correction
    monkeypatch.setenv("TWICESHY_CLASSIFIER", "builtins:str.isupper")
    assert configured_classifier()("WRONG")


@pytest.mark.parametrize("name", ["no_such_module:f", "json:nothing", "not a name", "math:pi"])
def test_a_bad_classifier_is_named(monkeypatch, name):
    monkeypatch.setenv("TWICESHY_CLASSIFIER", name)
    with pytest.raises(InvalidInput, match=f"TWICESHY_CLASSIFIER={name}"):
        configured_classifier()


def test_precision_and_recall_on_real_messages(shared_data):
    rows = [json.loads(line) for line in (shared_data / "runs" / "user_turns.jsonl").read_bytes().splitlines()]
    flagged = [row["correction"] for row in rows if is_correction(row["text"])]
    assert sum(flagged) / len(flagged) >= 0.85
    assert sum(flagged) / sum(row["correction"] for row in rows) >= 0.5
