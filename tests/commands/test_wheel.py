import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_wheel_runs_outside_the_checkout_with_no_server_binary(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    (tmp_path / "events.jsonl").write_text('{"type": "failure", "tool": "shell", "error": "boom"}\n')

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "PATH": ""}
        done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    assert python("-c", "import twiceshy; print(twiceshy.__file__)").startswith(str(tmp_path))
    assert " 0 differences" in python("-m", "twiceshy", "demo")
    python("-m", "twiceshy", "analyze", "events.jsonl", "--html", "report.html")
    assert "boom" in (tmp_path / "report.html").read_text(encoding="utf-8")
