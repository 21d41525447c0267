"""Runs a real model on tasks whose tools really run, with and without the memory.

    python benchmarks/live.py run none.json --endpoint URL --model NAME --no-memory
    python benchmarks/live.py run older.json --endpoint URL --model NAME --python OTHER/.venv/bin/python
    python benchmarks/live.py run this.json --endpoint URL --model NAME
    python benchmarks/live.py report none.json older.json this.json

Running a command again resumes it. An endpoint's key goes in LIVE_API_KEY. docs/reference/proof.md gives the method.
"""

import argparse
import os
import sys
from pathlib import Path

import httpx
import msgspec
from live_trial import measured, practice
from live_trial.advisers import version
from live_trial.agent import Endpoint
from live_trial.arm import Arm, Settings, carry_on, load, save
from live_trial.report import failed_calls, tables, transcript


def run(options: argparse.Namespace) -> None:
    if options.python:
        # The empty value at the end overrides the first, so the other interpreter does the work itself.
        os.execv(options.python, [options.python, *sys.argv, "--python="])
    settings = msgspec.convert(options, Settings, from_attributes=True)
    wanted = Arm(None if options.no_memory else version(), settings)
    arm = load(options.file) if options.file.exists() else wanted
    if (arm.twiceshy, arm.settings) != (wanted.twiceshy, wanted.settings):
        sys.exit(f"{options.file} was begun with twiceshy {arm.twiceshy} and {arm.settings}. Name a new file.")
    save(arm, options.file)
    worlds = practice.WORLDS if settings.practice else measured.WORLDS
    total = sum(len(world.tasks) for world in worlds)
    for done in carry_on(arm, worlds, Endpoint(options.endpoint, settings.model, settings.max_tokens)):
        save(arm, options.file)
        outcome = "solved" if done.solved else "not solved"
        print(f"{len(arm.runs)}/{total} {outcome}, {failed_calls(done)} failed: {done.request}", file=sys.stderr)


def report(options: argparse.Namespace) -> None:
    arms = {str(path.with_suffix("")): load(path) for path in options.files}
    first = next(iter(arms.values()))
    for name, arm in arms.items():
        if arm.settings != first.settings:
            sys.exit(f"The arms cannot be compared: {name} has {arm.settings}, and the first has {first.settings}.")
        print(f"{name}: {len(arm.runs)} tasks, {f'twiceshy {arm.twiceshy}' if arm.twiceshy else 'no memory'}")
    if not (shared := min(len(arm.runs) for arm in arms.values())):
        sys.exit("An arm has finished no task yet.")
    print(f"\n{tables({name: arm.runs[:shared] for name, arm in arms.items()})}")


def show(options: argparse.Namespace) -> None:
    for done in load(options.file).runs:
        print(*transcript(done), sep="\n", end="\n\n")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)

    running = commands.add_parser("run", help="run or resume one arm")
    running.set_defaults(command=run)
    running.add_argument("file", type=Path, help="where the arm's transcripts go, as JSON")
    running.add_argument("--endpoint", required=True, help="an OpenAI-compatible URL, as in http://127.0.0.1:8080/v1")
    running.add_argument("--model", required=True)
    memory = running.add_mutually_exclusive_group()
    memory.add_argument("--no-memory", action="store_true")
    memory.add_argument("--python", help="an interpreter that has another version of twiceshy installed")
    running.add_argument("--practice", action="store_true", help="use the practice tasks, not the measured ones")
    running.add_argument("--seed", type=int, default=1, help="for the order of the tasks and the model's sampling")
    running.add_argument("--most-calls", type=int, default=5, help="for one task")
    running.add_argument("--max-tokens", type=int, default=50, help="for one reply")
    running.add_argument("--budget", type=int, default=600, help="for the prompt block, in characters")

    reporting = commands.add_parser("report", help="compare arms with the first, on the tasks that all have finished")
    reporting.set_defaults(command=report)
    reporting.add_argument("files", nargs="+", type=Path)

    showing = commands.add_parser("show", help="print what the model was told and what it did")
    showing.set_defaults(command=show)
    showing.add_argument("file", type=Path)
    return parser.parse_args()


def main() -> None:
    options = arguments()
    try:
        options.command(options)
    except httpx.HTTPStatusError as error:
        sys.exit(f"The endpoint answered {error.response.status_code}: {error.response.text[:500]}")
    except httpx.HTTPError as error:
        sys.exit(f"The endpoint did not answer: {error}. Run the same command again to resume.")
    except msgspec.DecodeError as error:
        sys.exit(f"That is not a file of this benchmark's results: {error}")
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
