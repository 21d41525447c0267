import os

LESSON = "use `python -m shop.invoice` instead of `python shop/invoice.py`"


def test_the_demo_shows_the_loop_briefly_and_needs_no_server(cli, tmp_path):
    result = cli("demo", env=os.environ | {"PATH": "", "TMPDIR": str(tmp_path)}, cwd=tmp_path)
    lines = result.stdout.splitlines()
    steps = ["noticed", "POSSIBLE FIX", "KNOWN FIX (learned)", "[AUTO:", "very likely to fail"]
    told = [line for line in lines if LESSON in line]
    assert len(told) == len(steps) and all(step in line for step, line in zip(steps, told, strict=True))
    assert len(lines) <= 50 and " 0 differences" in result.stdout
    assert "fakeredis" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_the_tour_shows_every_feature_and_leaves_nothing_behind(cli, redis_client, twiceshy_home, tmp_path):
    result = cli("demo", "--tour", env=os.environ | {"TMPDIR": str(tmp_path)}, cwd=tmp_path)
    for shown in (
        "REPEATED FAILURE",
        "KNOWN FIX (insufficient)",
        "[withdrawn] from resolve",
        "from correction",
        "from learned",
        "ENV_DRIFT",
        "very likely to fail",
        "switch_approach",
        "KNOWN FIXES",
        "0 after, extinct",
        " 0 differences",
    ):
        assert shown in result.stdout
    assert "fakeredis" not in result.stderr
    assert [*tmp_path.iterdir(), *twiceshy_home.iterdir(), *redis_client.keys()] == []
