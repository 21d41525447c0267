"""The exports in the libraries that they are for. These download a tokenizer, so they run only on request."""

import json
import math
import os
from importlib.resources import files

import pytest

from tests.histories import given
from tests.preferences.ledgers import fixed_call, preference, preferences, prose_fix
from twiceshy.queries.export import export

if os.environ.get("TWICESHY_TEST_TRAINING") != "1":
    pytest.skip("set TWICESHY_TEST_TRAINING=1 and install '.[train]' to train on the exports", allow_module_level=True)

import datasets
from transformers import AutoTokenizer

from examples import train

FORMATS = ["dpo", "dpo-chat", "kto"]
SAME_KEYS = [*fixed_call(0, {"port": "80"}, {"port": 80}), *fixed_call(1, {"port": 443}, {"port": "443"})]
MIXED = [
    *SAME_KEYS,
    *fixed_call(2, {"path": "a", "lines": [1, "2"]}, {"path": "b", "options": {}, "mode": None}, strategy="look first"),
    *fixed_call(3, "ls -z", "ls -a"),
    *fixed_call(4, {"since": "yesterday", "wait": 2}, {"since": "2026-01-01", "wait": 2.5, "note": "é 😀\u2028\x00"}),
    *fixed_call(5, {"id": 2**70}, {"id": 1e-12}),
    *prose_fix(6),
    preference("review", 0, chosen="42", rejected='{"answer": 41}'),
]
# Rows come newest first, so these fill the first 10 MB.
LONG_ANSWERS = preferences("review", 190, rejected="long " * 12_000)
LONG_CALLS = [event for n in range(10, 200) for event in fixed_call(n, {"port": "long " * 12_000}, {"port": "x"})]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")


def written(tmp_path, events, format):
    result = export(given(*events), format, cap=1)
    path = tmp_path / "pairs.jsonl"
    path.write_bytes(b"".join(result.lines()))
    return path, result


def comes_back_unchanged(path, result):
    loaded = datasets.load_dataset("json", data_files=str(path))["train"]
    # As text, so that 1, 1.0 and true differ.
    return [json.dumps(row, default=repr) for row in loaded] == list(map(json.dumps, result.rows))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("events", [MIXED, SAME_KEYS, SAME_KEYS[:2]], ids=["mixed", "same keys", "one pair"])
def test_an_export_loads_unchanged(tmp_path, events, format):
    assert comes_back_unchanged(*written(tmp_path, events, format))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("newest", [LONG_ANSWERS, LONG_CALLS], ids=["answers", "calls"])
def test_also_when_the_first_ten_megabytes_are_all_alike(tmp_path, newest, format):
    path, result = written(tmp_path, [*MIXED, *newest], format)
    assert path.read_bytes().index(b"tool6: ") > 10 << 20
    assert comes_back_unchanged(path, result)


@pytest.mark.parametrize(
    ("events", "format"),
    [
        ([preference("review", 0, chosen="2026-03-01")], "dpo"),
        (fixed_call(0, {"day": "today"}, {"day": "2026-03-01"}), "dpo-chat"),
        ([*SAME_KEYS, *fixed_call(2, {"temperature": 3}, {"temperature": 0.3})], "dpo-chat"),
    ],
)
def test_what_the_loader_does_change_is_warned_of(tmp_path, events, format):
    path, result = written(tmp_path, events, format)
    assert comes_back_unchanged(path, result) or any("`datasets`" in warning for warning in result.warnings)


@pytest.mark.parametrize("format", FORMATS)
def test_the_trainer_learns_from_an_export(tmp_path, format):
    path, result = written(tmp_path, MIXED, format)
    output = tmp_path / "tuned"
    trainer = train.main([str(path), "--tiny", "--steps", "12", "--learning-rate", "0.01", "--output", str(output)])

    assert type(trainer).__name__ == ("KTOTrainer" if format == "kto" else "DPOTrainer")
    assert len(trainer.train_dataset) == len(result.rows)
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    assert len(losses) == 12
    assert all(map(math.isfinite, losses))
    assert sum(losses[-4:]) < 0.9 * sum(losses[:4])
    assert (output / "model.safetensors").exists()


@pytest.mark.parametrize("template", [None, "qwen2_5.jinja"], ids=["drops calls", "renders calls"])
def test_the_calls_reach_the_model_with_their_types(tmp_path, template):
    tokenizer = AutoTokenizer.from_pretrained(train.DEFAULT_MODEL)
    if template:
        tokenizer.chat_template = (files("trl") / "chat_templates" / template).read_text()
    assert train.renders_tool_calls(tokenizer) == bool(template)
    path, _ = written(tmp_path, MIXED, "dpo-chat")
    trainer = train.make_trainer(
        train.load(path, tokenizer), tokenizer, lambda: train.tiny_model(tokenizer), tmp_path, max_steps=1
    )

    sides = [[tokenizer.decode(row[f"{side}_ids"]) for side in ("chosen", "rejected")] for row in trainer.train_dataset]
    assert all(chosen != rejected for chosen, rejected in sides)
    assert '{"name": "tool0", "arguments": {"port": 80}}' in sides[-1][0]
    assert '{"name": "tool0", "arguments": {"port": "80"}}' in sides[-1][1]
    assert trainer.train().global_step == 1
