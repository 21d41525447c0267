"""What each host's hooks record, and what they tell the agent."""

import subprocess

import pytest

from tests.hooks.driving import Hooks, told
from twiceshy import Memory

NOT_FOUND = "bash: nmpa: command not found"
SHELLS = {"claude-code": "Bash", "codex": "Bash", "gemini": "run_shell_command"}


def counts(memory):
    return {mistake.error: mistake.count for mistake in memory.mistakes(0, all=True)}


@pytest.mark.parametrize("agent", SHELLS)
def test_the_whole_loop(store, agent):
    first, second = Hooks(agent, "s1"), Hooks(agent, "s2")
    assert first.start() == first.prompt("scan the host") == first.before("nmpa host") == {}
    hints = [told(first.failed("nmpa host", NOT_FOUND, 127)) for _ in range(3)]
    assert [f"seen {number}×" in hint for number, hint in enumerate(hints, 1)] == [True] * 3
    assert hints[2].startswith("[twiceshy] REPEATED FAILURE")
    (mistake,) = store.mistakes()
    assert (mistake.tool, mistake.count) == (SHELLS[agent], 3)

    warning = first.before("nmpa host")
    assert "very likely to fail" in (told(warning) or warning["systemMessage"])
    assert "deny" not in str(warning)
    assert first.worked("nmap host", "1 host up") == first.answer("Port 22 is closed.") == {}
    assert "`nmap`" in store.mistakes()[0].fix

    first.prompt("No, that's wrong. Port 22 is open.")
    first.answer("Port 22 is open.")
    assert ("Port 22 is closed.", "Port 22 is open.") in [(pair.rejected, pair.chosen) for pair in store.preferences()]

    store.resolve(mistake.signature, "the binary is spelled nmap")
    assert "FIX: the binary is spelled nmap" in told(second.start())
    assert second.prompt("scan another host") == {}
    assert "KNOWN FIX (insufficient): the binary is spelled nmap" in told(second.failed("nmpa b", NOT_FOUND, 127))

    store.change_rule(mistake.signature, "block", "Always spell it nmap.", match="nmpa")
    denial = second.before("sudo nmpa c")
    if agent == "gemini":
        assert denial["decision"] == "deny"
        assert "Always spell it nmap." in denial["reason"]
    else:
        assert denial["hookSpecificOutput"]["permissionDecision"] == "deny"
        assert "Always spell it nmap." in denial["hookSpecificOutput"]["permissionDecisionReason"]
    assert second.before("nmap c") == {}


def test_what_is_no_mistake_gets_no_hint(store):
    claude, codex, gemini = Hooks(), Hooks("codex"), Hooks("gemini")
    replies = [
        claude.failed("sleep 99", "Command was killed", is_interrupt=True),
        claude.failed("grep needle file", ""),
        claude.send(
            "PostToolUseFailure", tool_name="Edit", error="The user doesn't want to proceed with this tool use."
        ),
        claude.send("Notification", message="Claude needs your permission"),
        claude.start(),
        claude.prompt("That's wrong: the login page shows an error"),
        codex.worked("cat build.log", NOT_FOUND),
        gemini.send("AfterTool", tool_name="read_file", tool_response={"llmContent": "Output: no\nExit Code: 2"}),
    ]
    assert not any(replies)
    assert counts(store) == {}


def test_a_session_hears_once_of_what_others_learn_meanwhile(store):
    hooks = Hooks()
    hooks.start()
    store.resolve(store.record_failure("Bash", NOT_FOUND, session="other").signature, "spell it nmap")
    assert "FIX: spell it nmap" in told(hooks.prompt("scan the host"))
    assert hooks.prompt("scan it again") == {}
    assert "FIX: spell it nmap" in told(hooks.start("compact"))
    assert "FIX: spell it nmap" in told(hooks.send("SubagentStart", agent_id="a1", agent_type="Explore"))


def test_gemini_gets_the_fix_for_a_tool_error_as_a_reason(store):
    def edit():
        response = {"llmContent": "Could not edit.", "error": {"message": "Failed to edit, 0 occurrences found"}}
        return Hooks("gemini").send("AfterTool", tool_name="replace", tool_input={"old": "x"}, tool_response=response)

    assert "decision" not in edit()
    store.resolve(store.mistakes()[0].signature, "read the file first")
    reason = edit()["reason"]
    assert reason.startswith("Failed to edit, 0 occurrences found\n")
    assert "read the file first" in reason


def test_the_namespace_is_that_of_the_payloads_folder(redis_url, tmp_path, monkeypatch):
    for name in ("shop", "blog"):
        subprocess.run(["git", "init", "-q", tmp_path / name], check=True)
        (tmp_path / name / "src").mkdir()
    # This hook starts the server, which must not keep its namespace.
    monkeypatch.setenv("TWICESHY_NAMESPACE", "named")
    Hooks(cwd=tmp_path / "shop").failed("a", "KeyError: 'named'")
    monkeypatch.delenv("TWICESHY_NAMESPACE")
    monkeypatch.chdir(tmp_path / "blog")
    Hooks(cwd=tmp_path / "shop" / "src").failed("a", "KeyError: 'shop'")
    Hooks(cwd=tmp_path).failed("a", "KeyError: 'default'")
    for name in ("named", "shop", "default"):
        with Memory(namespace=name, deadline=None) as memory:
            assert [name in error for error in counts(memory)] == [True]
    with Memory(deadline=None) as here:
        assert (here.namespace, counts(here)) == ("blog", {})
