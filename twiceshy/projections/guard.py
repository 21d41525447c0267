from twiceshy.projections.facts import Fact
from twiceshy.projections.views import Views, Wanted
from twiceshy.schemas.events import Failure, Success


def wanted(fact: Fact, event: Failure | Success) -> list[Wanted]:
    return []


def on_success(views: Views, fact: Fact, event: Success) -> None: ...


def on_failure(views: Views, fact: Fact, event: Failure) -> None: ...
