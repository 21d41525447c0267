"""What people should hear about at once."""

import hashlib
from datetime import datetime
from typing import Literal

from msgspec import Struct

from twiceshy.projections.facts import Fact
from twiceshy.projections.views import Views
from twiceshy.schemas.times import to_datetime


class Notice(Struct, frozen=True):
    """`subject` is a signature or a pattern. The id is the same however often the event is folded."""

    id: str
    type: Literal["regression", "promotion"]
    at: datetime
    position: str
    subject: str
    text: str


def announce(views: Views, fact: Fact, kind: Literal["regression", "promotion"], subject: str, text: str) -> None:
    name = f"{kind}-{fact.position}-{hashlib.sha256(subject.encode()).hexdigest()[:8]}"
    views.notify(fact.position, Notice(name, kind, to_datetime(fact.at), fact.position, subject, text))
