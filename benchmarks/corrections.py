"""Precision and recall of `is_correction` on real user messages, split into a tuning and a held-out part.

    python benchmarks/corrections.py [FILE]

FILE holds JSON lines of {"text": ..., "correction": true or false}. TWICESHY_CLASSIFIER scores your own classifier.
"""

import argparse
import hashlib
import json
from pathlib import Path

from twiceshy.producers.corrections import configured_classifier

DEFAULT_FILE = Path(__file__).parents[2] / "shared" / "data" / "runs" / "user_turns.jsonl"
SEED = "twiceshy-1"
HELD_OUT_PERCENT = 40


def is_held_out(text):
    return hashlib.sha256(f"{SEED}:{text}".encode()).digest()[0] % 100 < HELD_OUT_PERCENT


def report(name, rows, classifier):
    flagged = [row for row in rows if classifier(row["text"])]
    hits = sum(row["correction"] for row in flagged)
    corrections = sum(row["correction"] for row in rows)
    print(
        f"{name:9} {len(rows):4} messages"
        f"   precision {hits / max(len(flagged), 1):.2f} ({hits}/{len(flagged)})"
        f"   recall {hits / max(corrections, 1):.2f} ({hits}/{corrections})"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path, default=DEFAULT_FILE)
    path = parser.parse_args().file
    if not path.is_file():
        print(f"Skipped: there are no labelled messages at {path}. Name a file of your own.")
        return
    rows = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
    classifier = configured_classifier()
    report("tuning", [row for row in rows if not is_held_out(row["text"])], classifier)
    report("held out", [row for row in rows if is_held_out(row["text"])], classifier)
    report("all", rows, classifier)


if __name__ == "__main__":
    main()
