import gzip
import hashlib
import json

import pytest

from tests.histories import failure
from tests.retention.stores import STREAM, add, busy_history, pieces, rewrite_gzip
from twiceshy import InvalidInput, Memory
from twiceshy.operations.archiving import archive
from twiceshy.operations.backup import backup, restore
from twiceshy.operations.digest import check_digest, digest
from twiceshy.operations.forgetting import forget
from twiceshy.operations.unwanted import Unwanted


@pytest.fixture
def positions(redis_client):
    return add(redis_client, *busy_history())


@pytest.fixture
def saved(store, positions, tmp_path):
    return digest(store, tmp_path / "digest")


def tamper(client, changes):
    """Write the stream again, so that not even its counters show it. None removes an entry."""
    entries = {position.decode(): fields for position, fields in client.xrange(STREAM)} | changes
    client.delete(STREAM)
    for position in sorted(entries, key=lambda position: tuple(map(int, position.split("-")))):
        if entries[position]:
            client.xadd(STREAM, entries[position], id=position)


def test_the_documented_recipe_gives_the_digest(store, redis_client):
    redis_client.xadd(STREAM, {"event": "{}"}, id="1-0")
    entry = hashlib.sha256(b"3:1-0,5:event,2:{},").hexdigest()
    assert digest(store).digest == "v1:1-0:" + hashlib.sha256(f"1-0 {entry}\n".encode()).hexdigest()


@pytest.mark.usefixtures("small_pieces")
def test_it_holds_across_appends_archive_forget_and_restore(store, redis_client, positions, saved, tmp_path):
    add(redis_client, failure())
    archive(store, keep=5)
    forget(store, Unwanted(session="s1"))
    backup(store, tmp_path / "backup")
    redis_client.flushall()
    restore(store, tmp_path / "backup")
    for form in (saved.digest, saved.file):
        found = check_digest(store, form)
        assert (found.ok, found.entries, found.newer, found.forgotten) == (True, 36, 2, [positions[1]])


def test_it_says_which_entries_were_altered_removed_and_inserted(store, redis_client, positions, saved):
    extra_field = dict(redis_client.xrange(STREAM)[4][1]) | {b"note": b"added"}
    changes = {positions[2]: {"event": "{}"}, positions[4]: extra_field, "5-5": {"event": "{}"}}
    tamper(redis_client, changes | {positions[0]: None, positions[-1]: None})
    found = check_digest(store, saved.file)
    assert (found.ok, found.inserted) == (False, ["5-5"])
    assert (found.altered, found.removed) == ([positions[2], positions[4]], [positions[0], positions[-1]])
    assert not check_digest(store, saved.digest).ok


def test_an_entry_that_only_looks_purged_counts_as_altered(store, redis_client, positions, saved):
    forged = next(store.engine.log.records()).purged()
    tamper(redis_client, {positions[0]: {"event": forged.event}})
    for form in (saved.digest, saved.file):
        found = check_digest(store, form)
        assert (found.ok, found.altered, found.forgotten) == (False, [positions[0]], [])


def test_it_reads_what_is_left_after_a_trim(store, redis_client, positions, saved):
    redis_client.xtrim(STREAM, maxlen=33, approximate=False)
    assert check_digest(store, saved.file).removed == positions[:3]


@pytest.mark.usefixtures("small_pieces")
def test_it_names_the_entries_of_an_edited_or_missing_archive_file(store, positions, saved):
    archive(store)
    files, last = pieces(store), store.engine.log.catalog().pieces[-1]
    rewrite_gzip(files[0], lambda text: text.replace(b"first-1", b"first-9"))
    files[-1].unlink()
    found = check_digest(store, saved.file)
    assert (found.altered, found.removed) == ([positions[1]], positions[-1 - last.entries : -1])
    assert [file.name in problem for file, problem in zip(files[:: len(files) - 1], found.problems, strict=True)] == [
        True
    ] * 2


def test_a_bad_digest_is_not_blamed_on_the_history(store, saved, tmp_path):
    backup(store, tmp_path / "backup")
    (tmp_path / "cut").write_bytes((tmp_path / "digest").read_bytes()[:-30])
    for name, complaint in (("cut", "cut short"), ("backup", "not a digest, but a backup"), ("absent", "neither")):
        with pytest.raises(InvalidInput, match=complaint):
            check_digest(store, tmp_path / name)
    with Memory(namespace="other", deadline=None) as other:
        assert "was made of 'test'" in check_digest(other, saved.file).problems[0]


def test_the_command(cli, redis_client, positions, tmp_path):
    (tmp_path / "short").write_text(cli("digest", "-o", tmp_path / "full").stdout)
    assert json.loads(gzip.decompress((tmp_path / "full").read_bytes()).splitlines()[0])["version"] == 1
    assert "All 36 entries are as they were" in cli("digest", "--check", tmp_path / "short").stdout
    redis_client.xdel(STREAM, positions[7])
    assert f"1 removed: {positions[7]}" in cli("digest", "--check", tmp_path / "full", code=1).stdout
    assert cli.json("digest", "--check", tmp_path / "short", code=1)["ok"] is False
