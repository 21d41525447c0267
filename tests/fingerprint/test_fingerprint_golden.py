"""Pins what each shape and rule produces. After a deliberate change, run this file to write golden.json again."""

import json
import re
from pathlib import Path

from twiceshy.fingerprint.explain import explain
from twiceshy.fingerprint.shapes import SHAPES
from twiceshy.fingerprint.signature import VERSION, fingerprint, fingerprint_prose

GOLDEN = Path(__file__).with_name("golden.json")
_, *PARTS = re.split(r"^== (\S+)\n", Path(__file__).with_name("samples.txt").read_text("utf-8"), flags=re.MULTILINE)
SAMPLES = list(zip(PARTS[::2], PARTS[1::2], strict=True))


def current():
    results = {error: fingerprint("shell", error) for _, error in SAMPLES}
    results["prose"] = fingerprint_prose("assistant_answer", "No, use uv not pip.")
    return {error: f"{result.signature} {result.text}" for error, result in results.items()}


def changes(golden):
    now = current()
    return [(was, now[error]) for error, was in golden["results"].items() if now.get(error, was) != was]


def test_signatures_change_only_with_the_version():
    golden = json.loads(GOLDEN.read_text("utf-8"))
    assert golden["version"] == VERSION, f"VERSION changed: run `python {__file__}` to record its signatures"
    assert not changes(golden), "signatures changed without a bump: raise VERSION in twiceshy/fingerprint/signature.py"
    assert golden["results"].keys() == current().keys(), f"the samples changed: run `python {__file__}`"


def test_each_sample_is_read_by_the_shape_it_was_written_for():
    assert [explain("shell", error).shape for _, error in SAMPLES] == [shape for shape, _ in SAMPLES]
    assert set(SHAPES) <= {shape for shape, _ in SAMPLES}


if __name__ == "__main__":
    old = json.loads(GOLDEN.read_text("utf-8")) if GOLDEN.exists() else None
    if old and old["version"] == VERSION and changes(old):
        raise SystemExit("Signatures changed: raise VERSION in twiceshy/fingerprint/signature.py first.")
    GOLDEN.write_text(
        json.dumps({"version": VERSION, "results": current()}, indent=1, ensure_ascii=False) + "\n", "utf-8"
    )
