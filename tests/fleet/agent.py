"""An agent's process: `agent.py SEED NAMESPACE...` records until its input closes, then prints what it recorded.

A call that returns was acknowledged or spooled, so each failure in the tally must count exactly once.
"""

import json
import os
import select
import sys
from collections import Counter
from random import Random

from twiceshy import Memory

COMMANDS = ("nmpa", "gti", "pyhton", "dokcer", "kubeclt", "carg", "mkae", "grpe")
# Agents go on while a test waits for a lease to end, and all that they record is folded again by each check.
PAUSE_SECONDS = 0.005 if os.environ.get("TWICESHY_TEST_LONG") == "1" else 0.02


def record(random, namespaces):
    memories = {namespace: Memory(namespace=namespace, deadline=1) for namespace in namespaces}
    tally = {namespace: Counter() for namespace in namespaces}
    while not select.select([sys.stdin], [], [], PAUSE_SECONDS)[0]:
        namespace, command = random.choice(namespaces), random.choice(COMMANDS)
        memory, session = memories[namespace], f"session-{random.randrange(20)}"
        hint = memory.record_failure("shell", f"bash: {command}: command not found", args=command, session=session)
        tally[namespace][hint.signature] += 1
        if random.random() < 0.3:
            memory.record_success("shell", args=f"{command[::-1]} --help", session=session)
        if random.random() < 0.05 and not hint.stale:
            memory.resolve(hint.signature, f"Check how {command} is spelled before you run it.")
    for memory in memories.values():
        memory.close()
    return tally


if __name__ == "__main__":
    print(json.dumps(record(Random(sys.argv[1]), sys.argv[2:])))
