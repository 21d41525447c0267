from twiceshy.projections.facts import Fact
from twiceshy.projections.grouping import Sighting
from twiceshy.projections.views import Views, Wanted
from twiceshy.schemas.events import Environment, Failure, Success


def wanted(fact: Fact, event: Failure | Success) -> list[Wanted]:
    return []


def on_success(views: Views, fact: Fact, event: Success) -> None: ...


def on_environment(views: Views, fact: Fact, event: Environment) -> None: ...


def cause(views: Views, fact: Fact, event: Failure, seen: Sighting) -> str | None:
    return None
