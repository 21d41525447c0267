"""The short demo: one mistake, from its first failure to the warning. The real pipeline gives every hint and rule."""

from twiceshy.cli.demo.stage import Stage

_REQUEST = "Print this month's invoice."
_FAILING = "python shop/invoice.py"
_WORKING = "python -m shop.invoice"


def show_loop(stage: Stage) -> None:
    stage.say("twiceshy remembers what failed and what worked next, and tells the next agent.")
    stage.say("A script plays the agents here. Their commands really run, and nobody types a fix.")

    stage.scene("An agent fails, and then finds what works")
    _stumble(stage, "agent-1", day=0)
    stage.show(f"twiceshy noticed: {stage.memory.learned()[0].text}", "yellow")

    stage.scene("Two more agents make the same mistake, and the error now comes with a hint")
    _stumble(stage, "agent-2", day=1)
    _stumble(stage, "agent-3", day=2)

    stage.on_day(3)
    stage.scene("Three sessions agree, so the next agent has a rule in its prompt")
    stage.show(stage.memory.context(_REQUEST, session="agent-4"), "yellow")

    stage.scene("If it tries that call all the same, it is warned before the call runs")
    stage.show(f"agent-4 is about to run: {_FAILING}", "cyan")
    stage.show(str(stage.memory.check("shell", _FAILING, session="agent-4")), "yellow")
    stage.run(_WORKING, "agent-4")


def show_replay(stage: Stage) -> bool:
    """Says whether the replay agreed with the live views."""
    verification = stage.memory.verify()
    stage.scene("All of this can be worked out again from the log of events")
    stage.show(f"Replayed {verification.events} events: {len(verification.differences)} differences.")
    return verification.ok


def _stumble(stage: Stage, session: str, day: int) -> None:
    stage.on_day(day)
    stage.memory.record_user_message(_REQUEST, **stage.stamp(session))
    stage.run(_FAILING, session)
    stage.run(_WORKING, session)
