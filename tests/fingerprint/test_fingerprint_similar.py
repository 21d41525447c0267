import pytest

from twiceshy.fingerprint.signature import fingerprint
from twiceshy.fingerprint.similar import CLOSE, similarity


def score(a, b):
    a, b = fingerprint("shell", a).text, fingerprint("shell", b).text
    assert a != b
    assert similarity(a, b) == similarity(b, a)
    return similarity(a, b)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("ModuleNotFoundError: No module named 'yaml'", "/usr/bin/python: No module named yaml"),
        ("Unknown column 'mail' in 'where clause'", "Unknown column 'mail' in 'field list'"),
        ("no such table: orders", 'relation "orders" does not exist'),
        ("cat: a.csv: No such file or directory", "FileNotFoundError: [Errno 2] No such file or directory: 'a.csv'"),
        ("bash: uv: command not found", "make: uv: Command not found"),
        ("Could not connect to the server: connection refused", "Failed to connect to server: Connection refused"),
        ("database is locked", "sqlite3.OperationalError: database is locked"),
        ("Request failed with status code 429", "AxiosError: Request failed with status code 429"),
        ("connection refused on port 80", "connection refused on port 80 while starting"),
    ],
)
def test_the_same_problem_in_other_words_is_close(a, b):
    assert CLOSE <= score(a, b) < 1


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("ModuleNotFoundError: No module named 'yaml'", "ModuleNotFoundError: No module named 'toml'"),
        ("No module named 'shop'", "No module named 'shop.models'"),
        ("nmpa: command not found", "gti: command not found"),
        ("Unknown column 'mail' in 'where clause'", "Unknown column 'name' in 'where clause'"),
        ("no such table: orders", "no such column: orders"),
        ("Request failed with status code 401", "Request failed with status code 403"),
        ("the request to the server failed", "the request to the server failed with status 500"),
        (
            "could not reach the billing server: connection refused",
            "could not reach the billing server: connection reset",
        ),
        ("the target path is a directory", "the target path is not a directory"),
        ("RuntimeError: the nightly import job failed", "RuntimeError: the nightly import job failed | caused by disk"),
        ("KeyError: 'id'", "KeyError: 'ID'"),
        ("KeyError: 'id'", "ValueError: 'id'"),
        ("FAILED test_total | assert 1 == 2", "FAILED test_tax | assert 1 == 2"),
        ("Unable to locate package libfoo", "Unable to locate package libfoo-dev"),
        ("could not start the main billing server", "could not start the main billing server: disk full"),
        ("exit code 1, no output", "exit code 2, no output"),
        ("you have a syntax error near '' at line 1", "you have a syntax error near ''%How' at line 1"),
        ("tar: a.tgz: Cannot open: No such file or directory", "tar: b.tgz: Cannot open: No such file or directory"),
        ("missing required arguments: name", "missing required arguments: name, region"),
    ],
)
def test_another_name_code_or_cause_is_not(a, b):
    assert score(a, b) < CLOSE
