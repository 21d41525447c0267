import json
import os

from twiceshy import Memory


def test_an_upgrade_between_two_snapshots_explains_the_failure(cli, redis_url, tmp_path):
    def snapshot(version):
        (tmp_path / "node").write_text(f"#!/bin/sh\necho v{version}\n")
        (tmp_path / "node").chmod(0o755)
        return cli.json("snapshot", "target=a=b", "device:ttyUSB0=", env=os.environ | {"PATH": str(tmp_path)})["facts"]

    with Memory(redis_url, deadline=None) as memory:
        facts = snapshot("18.19.0")
        assert (facts["node"], facts["target"], facts["device:ttyUSB0"]) == ("18.19.0", "a=b", None)
        memory.record_success("shell", args="node build.js")
        snapshot("22.1.0")
        hint = memory.record_failure("shell", "Error: unsupported digest", args="node build.js")
    assert "ENV_DRIFT" in hint.text
    assert cli.json("correlate", hint.signature[:6])["verdict"] == "world"
    assert "node 18.19.0 -> 22.1.0" in cli("correlate", hint.signature).stdout


def test_a_secret_among_the_facts_is_neither_stored_nor_printed(cli, redis_client, tmp_path):
    password = "hunter" + "2xyzzy"
    fact = f"target=postgres://app:{password}@db.example/shop"
    printed = cli.json("snapshot", fact, env=os.environ | {"PATH": str(tmp_path)})
    assert "db.example" in printed["facts"]["target"]
    assert password not in json.dumps(printed) + repr(redis_client.xrange("twiceshy:{test}:events"))


def test_a_fact_without_a_value_is_refused(cli):
    assert "NAME=VALUE" in cli("snapshot", "target", code=1).stderr
