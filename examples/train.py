"""Train a model on a twiceshy export with TRL.

    pip install '.[train]'
    twiceshy export --format dpo-chat -o pairs.jsonl
    python examples/train.py pairs.jsonl --output tuned

A `kto` export goes to the KTO trainer and the other two to the DPO trainer. `--tiny` tries the whole path in seconds,
on a small random model with the named model's tokenizer.
"""

import argparse
import json

import torch
from datasets import Dataset, load_dataset
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig
from trl import DPOConfig, DPOTrainer, KTOConfig, KTOTrainer

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def load(path, tokenizer):
    """An export, ready for this tokenizer."""
    dataset = load_dataset("json", data_files=str(path), split="train")
    if isinstance(dataset[0]["prompt"], str):
        # TRL joins a plain prompt and its completion with nothing between them.
        return dataset.map(lambda row: {"prompt": row["prompt"] + "\n"})
    if tokenizer.chat_template is None:
        raise SystemExit("This model has no chat template. Choose a chat model, or export with --format dpo.")
    if renders_tool_calls(tokenizer):
        return dataset
    # Such a template drops calls silently, which would leave both sides of a pair empty.
    return Dataset.from_list(
        [row | {side: list(map(with_calls_as_text, row[side])) for side in ("chosen", "rejected")} for row in dataset]
    )


def renders_tool_calls(tokenizer):
    call = {"type": "function", "function": {"name": "probe", "arguments": {"key": "sentinel"}}}
    chat = [{"role": "user", "content": "Go."}, {"role": "assistant", "content": "", "tool_calls": [call]}]
    return "sentinel" in tokenizer.apply_chat_template(chat, tokenize=False)


def with_calls_as_text(message):
    calls = [
        f"<tool_call>{json.dumps(call['function'], ensure_ascii=False)}</tool_call>"
        for call in message.get("tool_calls", ())
    ]
    return {"role": message["role"], "content": "\n".join(filter(None, [message["content"], *calls]))}


def tiny_model(tokenizer):
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(config)


def make_trainer(dataset, tokenizer, make_model, output, **settings):
    """`make_model` is called twice: for the model that learns, and for the reference that it is held against."""
    trainer, config = (KTOTrainer, KTOConfig) if "label" in dataset.column_names else (DPOTrainer, DPOConfig)
    on_gpu = torch.cuda.is_available()
    defaults = {
        "per_device_train_batch_size": 4,
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": "none",
        "use_cpu": not on_gpu,
        "bf16": on_gpu and torch.cuda.is_bf16_supported(),
    }
    return trainer(
        model=make_model(),
        ref_model=make_model(),
        args=config(output_dir=str(output), **defaults | settings),
        train_dataset=dataset,
        processing_class=tokenizer,
    )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("export", help="a file from `twiceshy export`")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a model's name on Hugging Face, or its folder")
    parser.add_argument("--output", default="tuned", help="the folder for the trained model")
    parser.add_argument("--steps", type=int, default=-1, help="stop after this many steps, not after three epochs")
    parser.add_argument("--learning-rate", type=float, default=1e-6)
    parser.add_argument("--tiny", action="store_true", help="use a small random model")
    options = parser.parse_args(arguments)

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    def make_model():
        if options.tiny:
            return tiny_model(tokenizer)
        return AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)

    dataset = load(options.export, tokenizer)
    trainer = make_trainer(
        dataset, tokenizer, make_model, options.output, max_steps=options.steps, learning_rate=options.learning_rate
    )
    trainer.train()
    trainer.save_model()
    print(f"Took {trainer.state.global_step} steps on {len(dataset)} rows. The model is in {options.output}.")
    return trainer


if __name__ == "__main__":
    main()
