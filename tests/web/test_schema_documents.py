import json
import re
from pathlib import Path
from typing import get_args

import jsonschema
import pytest
from litestar.testing import TestClient

from tests.conftest import Cli
from twiceshy.schemas.codec import decode_event
from twiceshy.schemas.errors import InvalidInput
from twiceshy.schemas.events import Event
from twiceshy.web import documents
from twiceshy.web.app import create_app

ROOT = Path(__file__).parents[2]
DOCUMENTS = {"events": documents.json_schema, "asyncapi": documents.asyncapi, "openapi": documents.openapi}


def references(value):
    if isinstance(value, dict):
        yield from [value["$ref"]] if "$ref" in value else []
        value = list(value.values())
    for item in value if isinstance(value, list) else []:
        yield from references(item)


@pytest.mark.parametrize("name", ["events", "asyncapi"])
def test_the_published_documents_are_current(name):
    path = f"docs/schemas/{name}.json"
    assert json.loads((ROOT / path).read_text()) == json.loads(Cli()("schema", name).stdout), (
        f"twiceshy schema {name} > {path}"
    )


def test_the_server_gives_the_same_documents():
    with TestClient(create_app("memory://"), base_url="http://127.0.0.1") as client:
        for name, document in DOCUMENTS.items():
            assert client.get(f"/schema/{name}.json").json() == json.loads(json.dumps(document()))
        assert client.get("/openapi.json").json()["openapi"].startswith("3.1")


@pytest.mark.parametrize("name", DOCUMENTS)
def test_every_reference_leads_somewhere(name):
    document = DOCUMENTS[name]()
    for reference in references(document):
        target = document
        for step in reference.removeprefix("#/").split("/"):
            assert step in target, reference
            target = target[step]


def test_asyncapi_has_a_message_for_each_type_of_event():
    messages = documents.asyncapi()["channels"]["events"]["messages"]
    assert set(messages) == {struct.__struct_config__.tag for struct in get_args(Event)}


def test_a_channels_parameters_fill_its_address():
    addresses = []
    for channel in documents.asyncapi()["channels"].values():
        assert re.findall("{(.*?)}", channel["address"]) == list(channel["parameters"])
        addresses.append(
            channel["address"].format(**{name: one["examples"][0] for name, one in channel["parameters"].items()})
        )
    assert addresses[0] == "twiceshy:{my-project}:events"


def test_the_schema_accepts_every_released_event():
    jsonschema.Draft202012Validator.check_schema(documents.json_schema())
    validator = jsonschema.Draft202012Validator(documents.json_schema())
    lines = (ROOT / "tests/fixtures/wire-v1.jsonl").read_text().splitlines()
    assert lines and all(validator.is_valid(json.loads(line)) for line in lines)


@pytest.mark.parametrize(
    "event",
    [
        {"tool": "shell", "error": "no type"},
        {"type": "failure", "tool": "", "error": "x"},
        {"type": "resolve", "signature": "abc", "fix": " "},
        {"type": "attempt", "task": "t", "tier": 4},
        {"type": "shown", "via": "block"},
    ],
)
def test_the_schema_refuses_what_the_decoder_refuses(event):
    assert not jsonschema.Draft202012Validator(documents.json_schema()).is_valid(event)
    with pytest.raises(InvalidInput):
        decode_event(json.dumps(event).encode())
