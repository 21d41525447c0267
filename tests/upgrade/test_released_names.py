"""released-names.txt has every module of the first release, with its functions and classes.

It leaves out the inner steps of that release's fold, which only its own dispatcher could call.
"""

from importlib import import_module
from pathlib import Path

import pytest

from tests.histories import failure, given

LINES = [line.split() for line in Path(__file__).with_name("released-names.txt").read_text().splitlines()]


def test_every_released_path_imports_with_its_names():
    missing = [
        (path, name)
        for path, *names in LINES
        for name in ("__name__", *names)
        if not hasattr(import_module(path), name)
    ]
    assert missing == []


def test_a_moved_query_takes_views_as_before():
    from twiceshy.queries import block, mistakes, trend

    views = given(failure(), failure())
    assert mistakes.page(views).mistakes[0].count == trend.days(views)[0].occurrences == 2
    assert block.block(views).omitted == 0


def test_a_policy_takes_its_released_arguments_by_place():
    from twiceshy.schemas.policy import Policy

    assert Policy(3, 30, 24, 5, 60) == Policy(promote_at=5, promote_score=60)


def test_a_mistake_in_detail_takes_its_released_fields_by_place():
    from twiceshy.queries import mistakes

    views = given(failure())
    found = mistakes.detail(views, mistakes.page(views).mistakes[0].signature)
    released = (
        "signature tool error count drift_count session_count sessions repeating resolved regressed fix fix_kind "
        "fix_status source first_seen last_seen tags drift patterns sample sample_args members moments history"
    )
    assert mistakes.MistakeDetail(*(getattr(found, name) for name in released.split())) == found


def test_a_host_is_told_whether_a_text_matters():
    from twiceshy.integrations.hooks.hosts import Gemini
    from twiceshy.integrations.hooks.payloads import Payload

    failed = Payload(hook_event_name="AfterTool", tool_name="read_file", tool_response={"error": {"message": "absent"}})
    assert Gemini().tell(failed, "seen twice", matters=True)["reason"] == "absent\n\nseen twice"
    assert Gemini().tell(failed, "seen twice", matters=False)["hookSpecificOutput"]["additionalContext"] == "seen twice"


def test_a_rebuild_takes_the_cursor_that_was_blocked(memory):
    memory.record_failure("shell", "bash: pytest: command not found")
    projector = memory.engine.projector
    before = projector.settle().live
    assert projector.rebuild().replace(before, projector.cursor)
    assert projector.settle().live != before
    assert memory.mistakes()[0].count == 1


def test_a_call_is_still_read_by_parse():
    from twiceshy.projections.calls.parsing import parse

    assert parse("shell", {"command": "ls -l"}).body == "ls -l"


def test_an_mcp_tool_called_directly_still_gives_content(memory):
    from twiceshy.web.mcp_server.tools import Tools

    answer = Tools(lambda _: memory).mistakes_check("shell", "ls")
    assert answer.content[0].text == answer.structured_content["text"] == "No warning for this call."
    assert not (answer.is_error or answer.structured_content["warning"])


@pytest.mark.parametrize("path", ["twiceshy.queries.nothing", "twiceshy.integrations.hooks.nothing"])
def test_a_path_that_never_was_is_still_an_error(path):
    with pytest.raises(ModuleNotFoundError):
        import_module(path)
