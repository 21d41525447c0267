"""Events that put pairs into the ledger."""

from tests.histories import failure, resolve, signature


def preference(source, number, **fields):
    sides = {"prompt": f"{source} question {number}", "chosen": f"good {number}", "rejected": f"bad {number}"}
    return {"type": "preference", "source": source, **sides, **fields}


def preferences(source, count, first=0, **fields):
    return [preference(source, number, **fields) for number in range(first, first + count)]


def fixed_call(number, failed, worked, **fields):
    """A failing call and its fix, with the call that worked unless that is None."""
    tool, error = f"tool{number}", "the server refused the request"
    trace = {} if worked is None else {"trace": [{"tool": tool, "args": worked}]}
    return [
        failure(error, tool, args=failed),
        resolve("send it the other way", signature(error, tool), **trace, **fields),
    ]


def prose_fix(number):
    return fixed_call(number, {"n": number}, None)


def refuted_fix(number):
    of = signature("the server refused the request", f"tool{number}")
    return {"type": "refutation", "claim": "send it the other way", "signature": of}
