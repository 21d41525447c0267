"""Outputs that differ in one place: whether that place tells two mistakes apart."""

import pytest

from twiceshy.fingerprint.signature import fingerprint

TRACEBACK = 'Traceback (most recent call last):\n  File "/srv/job.py", line 3, in '
FRAME = "\n    at run (/srv/job.js:4:7)"

TELLING = [
    (TRACEBACK + "@\n    raise NotImplementedError\nNotImplementedError", "save", "send"),
    (TRACEBACK + "run\n    next(@)\nStopIteration", "rows", "pages"),
    (TRACEBACK + "run\n    load()\nRuntimeError: import stopped\nwhile loading the @", "prices", "stock"),
    (TRACEBACK + 'run\n    load()\nScannerError: while scanning\n  in "a.yml", line 2\nfound @', "a tab", "the end"),
    ('File "/srv/job.py", line 4, in job.@\nFailed example:\n    run()\nExpected:\n    3\nGot:\n    4', "total", "tax"),
    ("Error: Upstream call failed" + FRAME + " {\n  status: @\n}", "401", "502"),
    ("Error: Cannot save the user\n@ is blank" + FRAME, "email", "plan"),
    ("java.lang.UnsupportedOperationException\n\tat Cart.@(Cart.java:3)", "add", "clear"),
    ("thread 'main' panicked at a.rs:2:1:\nassertion `left == right` failed\n  left: @\n right: 1", "None", "Err"),
    ("FAIL a.test.js\n  ● loads\n\n    expect(received).toBe(expected)\n\n    Received: @", "null", "undefined"),
    ("the cart is @ at job.pl line 2.\n\tmain::go(0) called at job.pl line 2", "empty", "closed"),
    ("a.ts(3,1): error TS2769: No overload matches this call.\n  Type '@' is not assignable.", "string", "null"),
    ("error: linking with `cc` failed\n  |\n  = note: /usr/bin/ld: cannot find @", "-lssl", "-lpq"),
    ('ERROR:  invalid input syntax for type json\nDETAIL:  Token "@" is invalid.', "True", "None"),
    ('{"message": "Your card was declined", "decline_code": "@"}', "no_funds", "stolen_card"),
    ("Set @ first\nDone in 2 s", "DATABASE_URL", "REDIS_URL"),
    ("app: error while loading shared libraries: libssl.so.@: cannot open shared object file", "1.1", "3"),
    ("error: release version @ not supported", "5", "21"),
    ("CMake @ or higher is required.", "3.30", "4.1"),
    ("mkdir: cannot create directory '/srv/shop/@': File exists", "backups", "uploads"),
]
INCIDENTAL = [
    (TRACEBACK + "run\n    @()\nMemoryError", "load", "parse"),
    (TRACEBACK + "run\n    load()\nKeyError: 'id'\nLoaded the @", "prices", "stock"),
    ("Error: Upstream call failed" + FRAME + " {\n  requestId: '@'\n}", "abc", "xyz"),
    ("Error: Cannot find module 'a'\nRequire stack:\n- /srv/@.js" + FRAME, "cli", "worker"),
    ("ERROR:  duplicate key value\nDETAIL:  Key (login)=(@) already exists.", "kim", "sam"),
    ("@psql:a.sql:3: ERROR:  the ledger is closed", "", "psql:a.sql:2: NOTICE:  row 1 failed, skipped\n"),
    ("Field required [type=missing, input_value={'@': 1}, input_type=dict]", "name", "team"),
    ('@api.proto:2:13: "Money" is not defined.', "", "INFO compiling\n"),
    ("conflict: the row is at version @", "17", "18"),
]


@pytest.mark.parametrize(("form", "one", "other"), TELLING)
def test_a_telling_difference_splits_and_is_shown(form, one, other):
    first, second = (fingerprint("shell", form.replace("@", part)) for part in (one, other))
    assert first.signature != second.signature
    assert one in first.text
    assert other in second.text


@pytest.mark.parametrize(("form", "one", "other"), INCIDENTAL)
def test_an_incidental_difference_does_not_split(form, one, other):
    assert fingerprint("shell", form.replace("@", one)) == fingerprint("shell", form.replace("@", other))
