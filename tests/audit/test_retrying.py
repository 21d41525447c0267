import json

import pytest

from tests.histories import day, failure, resolve, signature
from tests.retention.stores import add
from twiceshy import InvalidInput, NotFound
from twiceshy.operations.archiving import archive
from twiceshy.operations.retry import dismiss, retry, retry_all
from twiceshy.schemas.events import Failure


def test_a_fix_that_came_before_its_failure_applies_once_on_retry(store, redis_client):
    (position,) = add(redis_client, resolve(at=day(2)))
    with pytest.raises(InvalidInput, match="would fail again: no mistake"):
        retry(store, position)
    add(redis_client, failure(at=day(1)))
    archive(store)
    retry(store, position)
    assert (store.dead_letters(), store.show(signature()).resolved) == ([], True)
    with pytest.raises(NotFound, match="already"):
        retry(store, position)
    store.rebuild()
    assert (store.dead_letters(), store.show(signature()).resolved, store.verify().ok) == ([], True, True)


def test_a_corrected_event_keeps_the_letters_id_and_time(store, redis_client):
    (position,) = add(redis_client, {"type": "failure", "eror": "boom", "id": "mine", "at": day(3)})
    retry(store, position, Failure("shell", "boom"))
    add(redis_client, failure("boom", id="mine"))
    (mistake,) = store.mistakes(at=day(3))
    assert (mistake.count, store.mistakes()[0].count) == (1, 1)


@pytest.mark.parametrize(
    "entry", [b"\xff", b"[" * 100_000, b'{"at": 5, "id": [1]}', b'{"id": ""}', {b"no": b"event"}], ids=range(5)
)
def test_any_entry_can_be_corrected(store, redis_client, entry):
    (position,) = add(redis_client, entry)
    retry(store, position, Failure("shell", "boom"))
    assert (store.dead_letters(), store.mistakes()[0].count) == ([], 1)


def test_one_that_would_fail_again_does_not_stop_the_rest(store, redis_client):
    torn, early, _ = add(redis_client, b"{torn", resolve(), failure())
    assert [(one.position, bool(one.problem)) for one in retry_all(store)] == [(torn, True), (early, False)]
    assert [letter.position for letter in store.dead_letters()] == [torn]
    dismiss(store, torn)
    assert store.dead_letters() == []


def test_the_commands(cli, redis_client):
    first, second = add(redis_client, b"{torn \x1b[2J", b"password=Zx81kQ0pLm37")
    listed = cli("dead-letters").stdout
    assert first in listed and "\x1b" not in listed and "Zx81" not in listed
    assert "would fail again" in cli("dead-letters", "retry", "--all", code=1).stderr
    cli("dead-letters", "retry", first, "--with", "-", input=json.dumps(failure()))
    assert [letter["position"] for letter in cli.json("dead-letters", "list")] == [second]
    cli("dead-letters", "dismiss", second)
    assert cli.json("dead-letters") == []
