from twiceshy.schemas import sanitizing, seals
from twiceshy.schemas.events import Failure
from twiceshy.schemas.sanitizing import from_entry, to_entry

LEAK = "login failed with password=hunter2hunter2"


def test_what_a_producer_has_redacted_is_not_read_again(monkeypatch):
    event, raw = to_entry(Failure("shell", LEAK))
    monkeypatch.setattr(sanitizing, "_safe_fields", None)
    assert from_entry(raw) == event
    assert "hunter2" not in event.error


def test_an_entry_that_was_copied_and_edited_is_redacted():
    event, raw = to_entry(Failure("shell", LEAK))
    assert from_entry(raw.replace(event.error.encode(), LEAK.encode())) == event


def test_an_entry_from_earlier_rules_is_redacted_by_the_present_ones(monkeypatch):
    raw = seals.sealed(b'{"type":"failure","tool":"shell","error":"%s"}' % LEAK.encode())
    monkeypatch.setattr(seals, "VERSION", seals.VERSION + 1)
    assert "hunter2" not in from_entry(raw).error


def test_an_entry_with_no_sign_of_a_secret_needs_no_seal():
    assert to_entry(Failure("shell", "not found"))[1] == b'{"type":"failure","tool":"shell","error":"not found"}'
