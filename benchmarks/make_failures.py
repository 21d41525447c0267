"""Makes real programs fail, each mistake five times in different surroundings, for grouping.py to score.

    python benchmarks/make_failures.py benchmarks/failures/first.txt > first.jsonl

A recipe is a line `== name`, a line `$ command`, and any files, each opened by `-- path`. These vary per run:
@DIR, @PAD (blank lines), @DEPTH, @ID, @PORT (closed, on loopback) and @COLOR (always or never).
A recipe whose program is not installed is left out.
"""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from random import Random

PLACES = [
    "kim/shop",
    "Sam Ortiz/Side Projects/ledger",
    "ci/builds/48213/api-v2",
    "j.doe/old work/site copy",
    "w/etl_job",
]
LOG_FORMATS = [
    "2026-03-{0:02}T09:{1:02}:07.118Z {2} {3}",
    "[11:{0:02}:{1:02}] {2}: {3}",
    "2026-03-{0:02} 09:{1:02}:07,118 - app - {2} - {3}",
]
CHATTER = [
    ("INFO", "synced {} records, 0 failed"),
    ("DEBUG", "no cache entry for key {}"),
    ("WARN", "retrying after timeout, attempt {}"),
    ("INFO", "rendered error_page in {}ms"),
]


def log_noise(random: Random) -> str:
    form = random.choice(LOG_FORMATS)
    return "".join(
        form.format(random.randint(1, 28), random.randrange(60), level, text.format(random.randrange(9999))) + "\n"
        for level, text in random.choices(CHATTER, k=random.choice([0, 0, 3, 25]))
    )


def run(recipe: str, folder: Path, random: Random) -> subprocess.CompletedProcess[str]:
    colour = random.random() < 0.5
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # bound and not listening, so nothing else can answer
        values = {
            "DIR": shlex.quote(str(folder)),
            "PAD": "\n" * random.choice([0, 3, 40, 400]),
            "DEPTH": str(random.choice([0, 2, 9])),
            "ID": str(uuid.UUID(int=random.getrandbits(128))),
            "PORT": str(closed.getsockname()[1]),
            "COLOR": "always" if colour else "never",
        }
        recipe = re.sub(rf"@({'|'.join(values)})", lambda match: values[match[1]], recipe)
        command, *files = re.split(r"^-- ", recipe, flags=re.MULTILINE)
        for file in files:
            name, _, content = file.partition("\n")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content)
        environment = os.environ | {"GOPROXY": "off", "npm_config_offline": "true", "PIP_NO_INDEX": "1"}
        environment |= {"FORCE_COLOR" if colour else "NO_COLOR": "1", "COLUMNS": random.choice(["80", "160"])}
        return subprocess.run(
            ["bash", "-c", command.removeprefix("$ ")],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=120,
        )


def main(path: str) -> None:
    for entry in re.split(r"^== ", Path(path).read_text(), flags=re.MULTILINE)[1:]:
        name, _, recipe = entry.partition("\n")
        random = Random(name)
        with tempfile.TemporaryDirectory() as root:
            for place in PLACES:
                folder = Path(root, place)
                folder.mkdir(parents=True)
                result = run(recipe, folder, random)
                if result.returncode == 0 or (result.returncode == 127 and not name.startswith("sh/")):
                    print(f"left out {name}: exit code {result.returncode}", file=sys.stderr)
                    break
                error = log_noise(random) + result.stdout
                print(json.dumps({"group": name, "tool": "shell", "exit_code": result.returncode, "error": error}))


if __name__ == "__main__":
    main(sys.argv[1])
