"""Whether the views keep up with the log. A store that answers while nothing folds is not healthy."""

from typing import TYPE_CHECKING

from msgspec import Struct

from twiceshy.operations.survey import Standing, survey
from twiceshy.schemas.errors import StoreError
from twiceshy.store import leases
from twiceshy.store.link import Link

if TYPE_CHECKING:
    from twiceshy.consumers.worker import Worker

MAX_WAIT_SECONDS = 30
_PROBLEMS_SHOWN = 20


class Health(Struct, frozen=True):
    """`lag` is the number of entries that wait, over all the namespaces."""

    ok: bool
    namespaces: int = 0
    lag: int = 0
    oldest_unfolded_seconds: float = 0.0
    problems: list[str] = []


def health(link: Link, worker: "Worker | None" = None) -> Health:
    """Blocks on the store, and never raises. With a worker, namespaces that other workers hold are theirs to report."""
    try:
        return judge(standings(link, worker), worker)
    except StoreError as error:
        return Health(False, problems=[str(error)])
    except Exception as error:
        return Health(False, problems=[f"The health check failed with {type(error).__name__}."])


def standings(link: Link, worker: "Worker | None") -> list[Standing]:
    if worker is None:
        return survey(link, leases.namespaces(link))
    # The worker may know of no namespace yet, and then nothing else here would notice an outage.
    with link.client() as client:
        client.ping()
    return [one for one in survey(link, worker.namespaces) if worker.only or one.worker in (None, worker.name)]


def judge(found: list[Standing], worker: "Worker | None") -> Health:
    problems = worker.problems() if worker else []
    for one in found:
        if one.error:
            problems.append(f"{one.namespace}: {one.error}")
        elif one.oldest_unfolded_seconds > MAX_WAIT_SECONDS:
            problems.append(f"{one.namespace}: {describe_lag(one)}")
    return Health(
        not problems,
        len(found),
        sum(one.lag for one in found),
        max((one.oldest_unfolded_seconds for one in found), default=0.0),
        list(dict.fromkeys(problems))[:_PROBLEMS_SHOWN],
    )


def describe_lag(one: Standing) -> str:
    return f"{one.lag:,} event(s) wait to be folded, the oldest for {one.oldest_unfolded_seconds:,.0f} s."
