"""The demo's long tour. Every hint, count and verdict that it prints comes from the real pipeline."""

from twiceshy.cli.demo.loop import show_loop, show_replay
from twiceshy.cli.demo.stage import DAYS, Stage
from twiceshy.schemas.events import Environment
from twiceshy.schemas.text import one_line


def tell(stage: Stage) -> bool:
    """The loop and then the tour. Says whether the closing replay agreed with the live views."""
    show_loop(stage)
    show_tour(stage)
    return show_replay(stage)


def show_tour(stage: Stage) -> None:
    stage.say(f"\nThe tour goes on through {DAYS} days in the same project. Only the dates are made up.")
    _repeat_and_fix(stage)
    _regression_and_refutation(stage)
    _correction(stage)
    _drift(stage)
    _daily_work(stage)
    _advice(stage)
    _results(stage)


def _repeat_and_fix(stage: Stage) -> None:
    stage.scene("A mistake that no session gets past")
    for day, session in enumerate(("run-1", "run-2", "run-3")):
        stage.on_day(day)
        hint = stage.run("python report.py", session)
    stage.scene("An agent or a person states its fix")
    fix = "Always run migrate.py first: it creates the tables in shop.db, and report.py must read them."
    stage.run("python migrate.py && python report.py", "run-3")
    stage.memory.resolve(hint.signature, fix, "python migrate.py && python report.py", **stage.stamp("run-3"))
    stage.show(f"resolve {hint.signature}: {fix}")


def _regression_and_refutation(stage: Stage) -> None:
    memory = stage.memory
    stage.scene("A regression: a fix that does not hold")
    stage.on_day(3)
    hint = stage.run("python deploy.py", "run-4")
    wrong = "put DEPLOY_REGION=eu into .env"
    memory.resolve(hint.signature, wrong, **stage.stamp("run-4"))
    stage.show(f"resolve {hint.signature}: {wrong}")
    (stage.folder / ".env").write_text("DEPLOY_REGION=eu\n")
    stage.run("python deploy.py", "run-4")

    stage.scene("A refutation withdraws that fix")
    memory.refute(wrong, "deploy.py never reads .env", signature=hint.signature, **stage.stamp("run-4"))
    stage.show(f"refute {wrong!r}: deploy.py never reads .env")
    stage.run("DEPLOY_REGION=eu python deploy.py", "run-4")
    right = "Always set DEPLOY_REGION in the environment before you run deploy.py; it does not read .env."
    memory.resolve(hint.signature, right, "DEPLOY_REGION=eu python deploy.py", **stage.stamp("run-4"))
    stage.show(f"resolve {hint.signature}: {right}")


def _correction(stage: Stage) -> None:
    memory, session = stage.memory, "run-7"
    stage.scene("A correction from the user")
    stage.on_day(8)
    turns = (
        ("How do I add a dependency to the shop?", "Run pip install, then edit requirements.txt."),
        ("no, use uv not pip", "Run uv add, which also updates the lock file."),
    )
    for message, answer in turns:
        corrected = memory.record_user_message(message, **stage.stamp(session))
        memory.record_answer(answer, **stage.stamp(session))
        stage.show(f"user:  {message}{'   <- recorded as a correction' if corrected else ''}\nagent: {answer}")


def _drift(stage: Stage) -> None:
    memory = stage.memory
    stage.scene("Drift: the world changed, not the agent")
    stage.on_day(10)
    memory.record(Environment({"device:scanner0": "connected"}, host=memory.host, **stage.stamp()))
    stage.run("python sync.py", "run-8")
    (stage.folder / "scanner0").unlink()
    memory.record(Environment({"device:scanner0": None}, host=memory.host, **stage.stamp()))
    stage.show(memory.correlate(stage.run("python sync.py", "run-8").signature).summary)


def _daily_work(stage: Stage) -> None:
    """Gives the rules something to be judged on: some mistakes die out, and one keeps coming back."""
    for day in range(4, DAYS):
        stage.on_day(day)
        session = f"nightly-{day}"
        stage.run("python report.py", session, quietly=True)
        stage.run(
            "python deploy.py" if day in (4, 9, 13, 17, 19) else "DEPLOY_REGION=eu python deploy.py",
            session,
            quietly=True,
        )
        if day % 3 == 0:
            stage.run("shoplint --strict shop", session, quietly=True)


def _advice(stage: Stage) -> None:
    memory = stage.memory
    stage.on_day(DAYS - 1)
    stage.scene("A warning needs no fix: a missing command is enough")
    stage.run("shoplint shop/tax.py", "run-9")
    stage.show("run-9 is about to run: shoplint --fix shop", "cyan")
    stage.show(str(memory.check("shell", "shoplint --fix shop", session="run-9")), "yellow")

    stage.scene("Advice within a task: retry, switch approach or stop")
    ideas = (None, None), ("the path is wrong", "use ./prices.json"), ("Python needs UTF-8 mode", "add -X utf8")
    commands = "python prices.py prices.json", "python prices.py ./prices.json", "python -X utf8 prices.py prices.json"
    for (hypothesis, change), command in zip(ideas, commands, strict=True):
        error = memory.show(stage.run(command, "run-10", quietly=True).signature).sample
        advice = memory.attempt("load-prices", error, hypothesis=hypothesis, change=change, **stage.stamp("run-10"))
        assert advice is not None
        stage.show(f"run-10 $ {command}", "cyan")
        stage.show(f"{hypothesis or 'the opening failure'} -> tier {advice.tier}: {advice.action}", "yellow")
    refusal = memory.propose("load-prices", "The path is wrong.", "use ./prices.json")
    stage.show(f"proposing the path again -> {refusal.reason if refusal else 'allowed'}", "yellow")


def _results(stage: Stage) -> None:
    memory = stage.memory
    stage.scene("Preference pairs for training: what was rejected, and what was chosen instead")
    for pair in reversed(memory.preferences()):
        stage.show(f"[{pair.status}] from {pair.source}: {one_line(pair.prompt, 70)}")
        stage.show(f"  rejected: {one_line(pair.rejected, 90)}", "red")
        stage.show(f"  chosen:   {one_line(pair.chosen, 90)}", "green")

    stage.scene("The prompt block for the request 'deploy the shop'")
    stage.show(memory.context("deploy the shop", 1500, session="run-11"))

    stage.scene("Extinction: did each mistake die out once it had a rule?")
    extinction = memory.extinction()
    for pattern in extinction.patterns:
        verdict = f"{pattern.verdict} ({pattern.diagnosis})" if pattern.diagnosis else pattern.verdict
        error = memory.show(pattern.pattern).error
        stage.show(f"{one_line(error, 60)}: {pattern.before} before its rule, {pattern.after} after, {verdict}")
    stage.show(f"Extinction rate: {extinction.extinction_rate:.0%}" if extinction.judged else "Nothing judged yet")
