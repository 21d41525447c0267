import pytest

ERROR = "KeyError: 'sku'"
STATEMENT = ("--root-cause", "refunds have no sku", "--layer", "loader", "--guard", "test_refunds")


def test_a_task_from_its_opening_failure_to_its_lesson(cli):
    assert "retry" in cli("attempt", "t", "--error", "-", input=ERROR).stdout
    cli("attempt", "t", "--error", ERROR, "--hypothesis", "wrong case", "--change", "read SKU")
    cli("attempt", "t", "--evidence", "logged the row")
    advice = cli.json("advise", "t")
    assert [advice[field] for field in ("action", "tier", "attempts", "back_out")] == ["switch_approach", 2, 1, False]
    assert advice["probe"] == "isolate the case"

    assert "attempt 1: wrong case → read SKU" in cli("advise", "t", "--propose", "Wrong case.", code=1).stdout
    assert cli.json("advise", "t", "--propose", "refund rows")["refused"] is False

    assert cli.json("attempt", "t", "--change", "skip refunds", "--passed")["action"] == "close"
    cli("close", "t", *STATEMENT)
    (mistake,) = cli.json("list", "--all")
    assert (mistake["count"], mistake["resolved"]) == (2, True)
    assert "refunds have no sku" in mistake["fix"]
    cli("replay", "--verify")


def test_advice_at_a_past_time_uses_that_time_for_the_time_box(cli):
    cli.emit({"type": "attempt", "task": "t", "error": "total is 9", "silent": True, "at": "2026-01-01T10:00:00Z"})
    assert "two hypotheses" not in cli("advise", "t", "--at", "2026-01-01T10:10:00Z").stdout
    assert "two hypotheses" in cli("advise", "t", "--at", "2026-01-01T10:25:00Z").stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("attempt", "t", "--change", "x"), "--error TEXT or --passed"),
        (("attempt", "t", "--error", "x", "--passed"), "not both"),
        (("advise", "t"), "No task"),
        (("close", "t", *STATEMENT), "No task"),
    ],
)
def test_a_bad_command_is_refused_and_records_nothing(cli, redis_client, arguments, words):
    assert words in cli(*arguments, code=1).stderr
    assert redis_client.xlen("twiceshy:{test}:events") == 0
