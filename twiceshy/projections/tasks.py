"""Tasks: the log of what was tried, and the mistakes that closing one resolves."""

from msgspec.structs import replace

from twiceshy.fingerprint.signature import fingerprint, fingerprint_prose, sign
from twiceshy.projections import attempts, failed_tools, fixes, occurrences
from twiceshy.projections.attempts import Progress, Result
from twiceshy.projections.facts import Fact
from twiceshy.projections.grouping import TASK_TOOL, Grouping, Sighting
from twiceshy.projections.mistakes import MISTAKES
from twiceshy.projections.tables import SEP, Doc, Table
from twiceshy.projections.views import Views
from twiceshy.schemas.errors import InvalidInput
from twiceshy.schemas.events import Attempt, Resolve, TaskClosed

_MAX_ERRORS = 50
_MAX_UNCOUNTED = 100
_MAX_PROSE_CHARS = 1000


class Entry(Doc, frozen=True):
    """One report, verbatim. Only attempts have a `number`."""

    position: str
    at: int
    event: Attempt
    result: Result
    number: int | None
    tier: int
    signature: str | None


class Task(Doc, frozen=True):
    """A task that fails again after closing starts afresh; its log then runs from entry `first` to before `end`."""

    progress: Progress = Progress()
    first: int = 0
    end: int = 0
    # Each signature with the entry that first had it.
    errors: dict[str, int] = {}
    uncounted: tuple[int, ...] = ()
    statement: str | None = None


TASKS = Table("task", Task)
ENTRIES = Table("task-entry", Entry)


def entry_key(task: str, place: int) -> str:
    return f"{task}{SEP}{place}"


def on_attempt(views: Views, grouping: Grouping, fact: Fact, event: Attempt) -> None:
    task, seen = views.get(TASKS, event.task) or Task(), fact.sighting
    if task.statement is not None:
        if not (seen or event.failing):
            return
        task = Task(first=task.end, end=task.end)
    progress, result = attempts.evolve(task.progress, event, seen, fact.at)
    number, place = progress.attempts if attempts.is_attempt(event) else None, task.end
    entry = Entry(fact.position, fact.at, event, result, number, progress.tier, seen.signature if seen else None)
    views.add(ENTRIES, entry_key(event.task, place), entry)
    task = replace(task, progress=progress, end=place + 1)
    if seen and (number or seen.signature not in task.errors):
        if seen.signature not in task.errors and len(task.errors) < _MAX_ERRORS:
            task = replace(task, errors={**task.errors, seen.signature: place})
        # The tool's own report of this failure may still be on its way, and a count cannot be taken back. So a new
        # error waits for the end of the task, while one that is on file counts now and can show a regression.
        if views.get(MISTAKES, seen.signature):
            _count(views, grouping, [entry])
        else:
            task = replace(task, uncounted=(*task.uncounted, place)[:_MAX_UNCOUNTED])
    if progress.stopped(views.policy.attempt_budget):
        task = _settled(views, grouping, event.task, task)
    views.put(TASKS, event.task, task)


def on_close(views: Views, grouping: Grouping, fact: Fact, event: TaskClosed) -> None:
    task = views.get(TASKS, event.task)
    if task is None:
        raise InvalidInput(f"no task is named {event.task!r}; record its opening failure before closing it")
    task = _settled(views, grouping, event.task, task)
    parts = {"Root cause": event.root_cause, "Layer fixed": event.layer, "Guarded by": event.guard}
    statement = "; ".join(f"{label}: {text.strip()}" for label, text in parts.items())
    signatures = list(task.errors)
    for entry in _entries(views, event.task, tuple(task.errors.values())):
        signatures += _reported_by_tools(views, grouping, entry.event)
    for signature in views.get_many(MISTAKES, signatures):
        fixes.resolve(views, fact, signature, Resolve(signature=signature, fix=statement))
    views.put(TASKS, event.task, replace(task, statement=statement))


def _entries(views: Views, task: str, places: tuple[int, ...]) -> list[Entry]:
    return list(views.get_many(ENTRIES, [entry_key(task, place) for place in places]).values())


def _settled(views: Views, grouping: Grouping, name: str, task: Task) -> Task:
    _count(views, grouping, _entries(views, name, task.uncounted))
    return replace(task, uncounted=())


def _count(views: Views, grouping: Grouping, entries: list[Entry]) -> None:
    """Count failed attempts as occurrences, except those whose error a tool has reported itself."""
    sightings: list[tuple[Entry, Sighting]] = []
    for entry in entries:
        if (seen := grouping.sight(entry.event)) and not _reported_by_tools(views, grouping, entry.event):
            sightings.append((entry, seen))
    for entry, seen in sightings:
        occurrences.record(views, Fact(entry.position, entry.at, entry.event, seen), seen)


def _reported_by_tools(views: Views, grouping: Grouping, event: Attempt) -> list[str]:
    """The mistakes under which `failure` events have filed this attempt's error."""
    raw = event.error or ""
    text = fingerprint(TASK_TOOL, raw).text
    candidates = []
    for tool in failed_tools.names(views):
        if event.tool and tool != event.tool:
            continue
        bases = [sign(tool, text)]
        if event.silent and len(raw) <= _MAX_PROSE_CHARS:
            bases.append(fingerprint_prose(tool, raw))
        for base in bases:
            own = grouping.apply_rules(tool, base, raw)[0].signature
            candidates.append(grouping.merged.get(own, own))
    return list(views.get_many(MISTAKES, candidates))
