import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from tests import launcher
from twiceshy.cli.main import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@each([page for page in PAGES if blocks(page, "python")])
def test_the_python_examples_run_in_order_and_print_what_the_page_shows(page, redis_url, tmp_path):
    script = tmp_path / "example.py"
    script.write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    result = launcher.run([sys.executable, script], cwd=tmp_path, timeout=300)
    assert result.returncode == 0, result.stderr
    for line in result.stdout.splitlines():
        assert line in "".join(blocks(page, "text")).splitlines()


def comparable(output):
    """Its words, without the times, positions, checksums and folders that differ from run to run."""
    return re.sub(r"\d{4}-\d\d-\d\d [\d:]+|\d{13}-\d+|\b[0-9a-f]{64}\b|(?<!\S)/\S+|─+", "*", output).split()


@each([page for page in PAGES if blocks(page, "console")])
def test_the_transcripts_are_what_the_commands_print(page, cli, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    monkeypatch.setenv("TWICESHY_NAMESPACE", "shop")
    monkeypatch.setenv("TWICESHY_USER", "ann@laptop")
    for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.MULTILINE):
        program, *arguments = shlex.split(line)
        with monkeypatch.context() as patch:
            if "=" in program:
                patch.setenv(*program.split("="))
                program, *arguments = arguments
            if program == "cat":
                printed = (tmp_path / arguments[0]).read_text(encoding="utf-8")
            else:
                result = cli(*arguments, cwd=tmp_path, code=None)
                printed = result.stdout + result.stderr
        assert comparable(printed) == comparable(shown), line


@each([page for page in PAGES if any("twiceshy " in block for block in blocks(page, "sh"))])
def test_the_shell_examples_name_real_commands_and_options(page):
    for line in "\n".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if found := re.search(r"(?:^|\| |^(?:[A-Z_]+=\S+ )+)twiceshy (.*)", line):
            command = typer.main.get_command(app)
            for word in shlex.split(found[1], comments=True):
                if word in ("--", "|", ">", "&&"):
                    break
                if word.startswith("--"):
                    known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
                    assert word.partition("=")[0] in known | {"--help"}, line
                command = getattr(command, "commands", {}).get(word, command)
            assert command.name or "--help" in line, line


@each(PAGES)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_code_names_only_pages_that_exist():
    files = [path for folder in ("twiceshy", "benchmarks", "examples") for path in (ROOT / folder).rglob("*.py")]
    named = {name for path in files for name in re.findall(r"docs/[\w/-]+\.md", path.read_text(encoding="utf-8"))}
    assert named and [name for name in named if not (ROOT / name).exists()] == []
