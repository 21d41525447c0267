from random import Random

import pytest

from twiceshy.calls.syntax import Simple, chained, parsed

PIECES = [*"    ab12=-+*%@:,./_;|&\\'\"$#\n", " && ", " || ", " | ", "; ", " 2>&1", " > ", " >>", " 2>", " - ", "--"]
PIECES += ["'a b'", "''", '"x y"', '"\\""', '"é\n"', "A=", "x=1 ", "==", "in", "do", "if ", "export ", "git ", "test "]


def test_a_chain_is_read_without_the_parser():
    assert chained("cd src && A=1 go test -run 'A|B' 2>&1 | tail -5 > out.log") == [
        Simple(("cd", "src"), ";"),
        Simple(("A=1", "go", "test", "-run", "'A|B'"), "&&"),
        Simple(("tail", "-5"), "|", ("out.log",)),
    ]


@pytest.mark.parametrize("line", ['echo "$(ls)"', "for a in b; do ls; done", "ls &", "ls &&", "cat <<E\nE", "ls 'a"])
def test_any_other_line_is_left_to_the_parser(line):
    assert chained(line) == []


def test_a_chain_is_read_as_the_parser_reads_it():
    random = Random(1)
    lines = ["ls " + "".join(random.choices(PIECES, k=random.randint(1, 7))) for _ in range(10_000)]
    chains = {line: commands for line in lines if (commands := chained(line))}
    assert len(chains) > 1000
    assert chains == {line: parsed(line) for line in chains}
