import sys
from pathlib import Path

from tests import launcher

EXAMPLES = Path(__file__).with_name("released-examples.txt")
# One process for all pages. Each page has a namespace of its own.
RUNNER = """
import os, sys
for section in open(sys.argv[1], encoding="utf-8").read().split("\\n=== ")[1:]:
    page, code = section.split("\\n", 1)
    os.environ["TWICESHY_NAMESPACE"] = page
    exec(compile(code, page, "exec"), {"__name__": "__main__"})
    print("ran", page)
"""


def test_the_examples_of_the_released_manual_still_work(redis_url, tmp_path):
    done = launcher.run([sys.executable, "-c", RUNNER, EXAMPLES], cwd=tmp_path, timeout=300)
    assert done.returncode == 0, done.stderr
    assert sum(line.startswith("ran ") for line in done.stdout.splitlines()) == 16
