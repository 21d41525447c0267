import re
from pathlib import Path

import pytest

from tests.producers import transcripts as t
from tests.producers.transcripts import jsonl, story
from twiceshy.producers.importers.reading import read_paths

MANUAL = (Path(__file__).parents[2] / "docs" / "reference" / "importing.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"(?s)## Adding a format.*?```python\n(.*?)```", MANUAL)[1]
JOB = {"job": "build-7", "command": "make", "status": 2, "log": "no rule"}


@pytest.fixture
def imported_with(tmp_path, monkeypatch):
    """Imports a file of `jobs` and then a file of steps, with a plug-in of the given source."""

    def run(plugin, *jobs):
        (tmp_path / "ci_jobs.py").write_text(plugin)
        monkeypatch.setenv("TWICESHY_PLUGINS", str(tmp_path / "ci_jobs.py"))
        (tmp_path / "runs").mkdir(exist_ok=True)
        (tmp_path / "runs" / "jobs.jsonl").write_text(jsonl(jobs))
        (tmp_path / "runs" / "steps.jsonl").write_text(jsonl([t.STEP]))
        return read_paths([tmp_path / "runs"])

    return run


def test_the_manuals_importer(imported_with):
    jobs = JOB, JOB, {"job": "torn"}, JOB | {"status": 0}
    imported = imported_with(EXAMPLE, *jobs)
    assert story(imported) == [("Failure", "shell")] * 2 + [("Success", "shell"), ("Failure", "sql")]
    assert [file.format for file in imported.files] == ["CI jobs", "steps"]
    assert [(problem.line, problem.reason) for problem in imported.problems] == [(3, "the job has no status")]
    assert imported_with(EXAMPLE, *jobs).events == imported.events


def test_a_plugin_is_tried_before_the_built_in_formats(imported_with):
    assert imported_with(EXAMPLE, t.STEP | JOB).files[0].format == "CI jobs"


def test_a_reader_that_raises_stops_only_its_file(imported_with):
    imported = imported_with(EXAMPLE, JOB, {"job": "x", "status": 1}, JOB)
    assert story(imported) == [("Failure", "shell"), ("Failure", "sql")]
    (problem,) = imported.problems
    assert problem.line == 2
    assert all(words in problem.reason for words in ("'CI jobs'", "ci_jobs", "KeyError: 'command'"))


@pytest.mark.parametrize(
    "fault",
    [
        "JobReader.__init__ = lambda *_: 1 / 0",
        "JobReader.read = lambda *_: __import__('sys').exit()",
        "JobReader.read = lambda self, _: self.source.add(object())",
        "JOBS = JOBS._replace(recognises=lambda value: value['missing'])",
    ],
)
def test_a_broken_plugin_is_reported_once_and_the_rest_is_imported(imported_with, fault):
    imported = imported_with(f"{EXAMPLE}\n{fault}", JOB, JOB)
    assert story(imported) == [("Failure", "sql")]
    assert ["'CI jobs'" in problem.reason for problem in imported.problems] == [True]
