from twiceshy.projections.facts import Fact
from twiceshy.projections.grouping import Grouping
from twiceshy.projections.views import Views
from twiceshy.schemas.events import Attempt, TaskClosed


def on_attempt(views: Views, grouping: Grouping, fact: Fact, event: Attempt) -> None: ...


def on_close(views: Views, grouping: Grouping, fact: Fact, event: TaskClosed) -> None: ...
