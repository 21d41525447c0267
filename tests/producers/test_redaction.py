import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twiceshy.schemas.clipping import MARKER, clip
from twiceshy.schemas.redaction import may_hold_secret, redact, redact_json

# Assembled here, so that no scanner finds a token in this file.
BODY = "a1B2c3D4" * 5
DASHES = "-" * 5
SECRETS = ["hunter2", "swordfish", "Zx9" * 15, "12345678", "p4ss!w0rd#x", "pä55wört"]

NAMED = """
API_KEY=§
export OPENAI_API_KEY="§" && run
env STRIPE_KEY='§' make
GITHUB_TOKEN_READONLY=§ ./deploy
PGPASSWORD=§ psql -h db
MYSQL_PWD=§
DB_PASS=§
aws_secret_access_key = §
spring.datasource.password=§
//registry.example.com/:_authToken=§
\x1b[31mAPI_KEY=§\x1b[0m
\x1b[1mtoken=§ rejected
password: §
  client_secret: §
token: §
login failed with password: § for user bob
password: str = "§"
{"apiKey": "§", "model": "m"}
{'password': '§'}
{\\"access_token\\": \\"§\\"}
{\\\\\\"secret\\\\\\":\\\\\\"§\\\\\\"}
first line\\nTOKEN=§\\nnext line
:password => "§"
os.environ["API_KEY"] = "§"
connect(host="db", password="§")
connect(host=db, password=§)
<password>§</password>
{"name": "DB_PASSWORD", "value": "§"}
postgres://app:§@db:5432/shop
redis://:§@cache:6379
https:\\/\\/bob:§@example.com\\/x
app:§@tcp(db:3306)/shop
Server=db;User Id=sa;Password=§;Encrypt=true
host=db password=§ dbname=shop
GET https://example.com/v1?key=§&page=2 failed
https://example.com/x?page=2&access_token=§
https://example.com/blob?sv=1&sig=§
Authorization: Bearer §
curl -H 'Authorization: Basic §' example.com
curl -H "X-Api-Key: §" example.com
PRIVATE-TOKEN: §
Cookie: theme=dark; sid=§
deploy --password § --force
deploy --api-key=§
Command '['deploy', '--token', '§']' returned 1
curl -sS -u bob:§ example.com
curl --user 'bob:§' example.com
Command '['curl', '-u', 'bob:§']' returned 1
mysql -u root -p§ shop
cd /srv && sudo /usr/bin/mysqldump -p§ shop
sshpass -p § ssh -p 22 host
redis-cli -a § ping
docker login -u bob -p § && docker run -p 80:80 web
CREATE USER bob IDENTIFIED BY '§';
ALTER USER bob WITH PASSWORD '§';
machine example.com login bob password §
requests.get(url, auth=("bob", "§"))
Incorrect API key provided: § (see the docs)
""".strip().split("\n")

SHAPED = [
    *(prefix + BODY for prefix in ("sk-", "sk-ant-api03-", "sk_live_", "ghp_", "github_pat_", "glpat-", "xoxb-")),
    *(prefix + BODY for prefix in ("hf_", "npm_", "AIza", "ya29.", "gsk_", "whsec_")),
    "AKIA" + "A1B2C3D4" * 2,
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
    f"{DASHES}BEGIN RSA PRIVATE KEY{DASHES}\n{BODY}\n{BODY}==\n{DASHES}END RSA PRIVATE KEY{DASHES}",
    f"{DASHES}BEGIN PRIVATE KEY{DASHES}\\n{BODY}\\n{BODY}\\n{DASHES}END PRIVATE KEY{DASHES}",
    f"{DASHES}BEGIN OPENSSH PRIVATE KEY{DASHES}\n{BODY}\n{BODY[:20]}",
    f"{BODY}\n{BODY}\nab==\n{DASHES}END EC PRIVATE KEY{DASHES}",
]

ORDINARY = """
Unexpected token: }
SyntaxError: Unexpected token: identifier
Unexpected token '<', "<html>" is not valid JSON
KeyError: 'api_key'
max_tokens=4096 exceeds the limit
eos_token='</s>'
FATAL: password authentication failed for user "app"
Access denied for user 'root'@'db' (using password: YES)
system prompt too long
commit 3f786850e387550fdab836ed7e6dc881de23001b not found
request 123e4567-e89b-12d3-a456-426614174000 failed
failed to refresh token: connection refused
checked token: 0 errors
line 3: GITHUB_TOKEN: unbound variable
OPENAI_API_KEY is not set
error: argument --token: expected one argument
usage: deploy [--token TOKEN] [--password-stdin]
curl -H "Authorization: Bearer $TOKEN" example.com
Missing bearer token
PWD=/home/app
--- PASS: TestLogin (0.00s)
sorted(rows, key=len)
connect(password=password, token=None)
token = self.next_token()
const apiKey = await loadKey(model)
if token == "x":
password = input("Password: ")
{"password": ["This field is required."]}
duplicate key: users_email_idx
PASSWORD_FILE=/run/secrets/db
git@example.com:team/app.git
http://localhost:4873/@scope/name
find / -name mysql -print
mysql -u root -p shop
docker run -u 1000:1000 -p 80:80 web
npm_config_user_agent is undefined
task-queue-worker-1234567890abcdef crashed
[twiceshy] seen 4× across 3 session(s), sig=3fa9c2d41b07
""".strip().split("\n")


@pytest.mark.parametrize("template", NAMED)
def test_a_named_secret_leaves_the_same_text_whatever_its_value(template):
    results = {redact(template.replace("§", secret)) for secret in SECRETS}
    assert len(results) == 1
    (result,) = results
    assert "[REDACTED]" in result
    assert result.endswith(template.partition("§")[2])
    assert redact(result) is result


@pytest.mark.parametrize("secret", SHAPED)
def test_a_secret_is_known_by_its_shape(secret):
    assert redact(f"rejected: {secret}\nError: exit status 1") == "rejected: [REDACTED]\nError: exit status 1"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            f"POST https://hooks.slack.com/services/T0/B0/{BODY} 404",
            "POST https://hooks.slack.com/services/[REDACTED] 404",
        ),
        (f"https://{BODY}@example.com/app.git", "https://[REDACTED]@example.com/app.git"),
        ("amqp://app:p@ss/w:rd@queue/jobs", "amqp://app:[REDACTED]@queue/jobs"),
        ('password="two \\" words" next', 'password="[REDACTED]" next'),
        ("password: correct horse battery\nport: 1", "password: [REDACTED]\nport: 1"),
        ("Server=db;Password=two words;Port=1", "Server=db;Password=[REDACTED];Port=1"),
        ('{"token": "cut off here', '{"token": "[REDACTED]'),
        ("API_KEY=x", "API_KEY=[REDACTED]"),
        ("API_KEY=my_key(1", "API_KEY=[REDACTED]"),
        ("https://u:pw@example.com/@scope/x", "https://u:[REDACTED]@example.com/@scope/x"),
        (f"sent Bearer {BODY}, got 401", "sent Bearer [REDACTED], got 401"),
    ],
)
def test_a_secret_is_taken_whole_and_alone(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize("text", ORDINARY)
def test_an_ordinary_error_is_left_alone(text):
    assert redact(text) is text


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"password": 1234, "user": "bob"}, {"password": "[REDACTED]", "user": "bob"}),
        ({"headers": {"Authorization": "x"}}, {"headers": {"Authorization": "[REDACTED]"}}),
        ({"cookies": {"sid": "x"}}, {"cookies": {"sid": "[REDACTED]"}}),
        ({"name": "DB_PASSWORD", "value": "x"}, {"name": "DB_PASSWORD", "value": "[REDACTED]"}),
        ({"TOKEN=x": 1}, {"TOKEN=[REDACTED]": 1}),
        (["deploy", "--token", "x", "prod"], ["deploy", "--token", "[REDACTED]", "prod"]),
        (["curl", "-u", "bob:x"], ["curl", "-u", "[REDACTED]"]),
        (["mysql", "-px", "shop"], ["mysql", "-p[REDACTED]", "shop"]),
        ([["X-Api-Key", "x"]], [["X-Api-Key", "[REDACTED]"]]),
    ],
)
def test_json_is_redacted_by_key_and_flag(value, expected):
    before = json.dumps(value)
    result = redact_json(value)
    assert result == expected
    assert redact_json(result) is result
    assert json.dumps(value) == before
    assert may_hold_secret(before)


def test_clean_json_is_the_same_object():
    value = {"max_tokens": 9, "key": "Enter", "token": None, "argv": ["find", "-name", "mysql", "-print"]}
    assert redact_json(value) is value


PIECES = st.sampled_from(
    [
        *"=: \n\"'\\/@,;&[]{}<>-.",
        "password",
        "token",
        "_KEY",
        "Bearer ",
        "://",
        "curl -u ",
        "mysql -p",
        "x1",
        BODY,
        "sk-",
    ]
)
TEXTS = st.lists(PIECES, max_size=12).map("".join)
VALUES = st.recursive(TEXTS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=2))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(VALUES)
def test_redaction_settles_and_the_prefilter_never_hides_a_change(value):
    result = redact_json(value)
    assert redact_json(result) is result
    assert result is value or may_hold_secret(json.dumps(value).replace("/", "\\/"))


def test_redaction_imports_only_the_standard_library():
    code = (
        "import sys; before = set(sys.modules)\n"
        "import twiceshy.schemas.redaction, twiceshy.producers.importers.ids, twiceshy.producers.importers.outcomes\n"
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["twiceshy"]


def test_clipping_keeps_head_and_tail():
    assert clip("head" + "x" * 1000 + "tail", len(MARKER) + 8) == f"head{MARKER}tail"


@settings(derandomize=True, deadline=None)
@given(st.text(alphabet="aé€😀\n", max_size=80), st.integers(0, 120))
def test_clipping_fits_and_settles(text, limit):
    result = clip(text, limit)
    assert len(result.encode()) <= limit
    assert clip(result, limit) is result
    assert (result is text) == (len(text.encode()) <= limit)


@pytest.mark.parametrize(
    "text",
    [
        "\x1b[01;31m\x1b[KAPI_\x1b[m\x1b[KKEY={}",
        '\x1b[34;1m"password"\x1b[0m: \x1b[32m"{}"\x1b[0m',
        "apiKey: \x1b[32m'{}'\x1b[39m",
        "Authorization: \x1b[1mBearer\x1b[0m {}",
        r'"env": "API_KEY\u003d{}"',
        r'"out": "\u001b[31mAPI_KEY\u001b[0m={}"',
    ],
)
def test_colour_codes_and_escapes_hide_no_secret(text):
    assert "Zq7x" not in redact(text.format("Zq7x" + "K9mPw2Lr8Tn4"))


def test_a_text_with_no_secret_keeps_its_colour_codes():
    text = "\x1b[31mKeyError\x1b[0m: \\u003cmodule\\u003e"
    assert redact(text) is text
