"""What people decide about the things that agents are told. Each decision is an event with an author."""

from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from twiceshy.calls.matching import can_match
from twiceshy.engine import Views
from twiceshy.fingerprint.tools import EDIT, READ, SHELL, family
from twiceshy.projections import directives
from twiceshy.projections.activity import TOOLS_USED
from twiceshy.projections.directives import queries as said
from twiceshy.projections.directives.fold import directive_id
from twiceshy.projections.directives.queries import DirectiveView
from twiceshy.projections.extinction import MAX_RULE_CHARS, PATTERNS
from twiceshy.projections.lessons import STANDINGS, observed
from twiceshy.projections.lessons.decisions import MAX_TEXT
from twiceshy.projections.lessons.observed import LearnedFixView
from twiceshy.projections.mistakes import MISTAKES, SAMPLES
from twiceshy.projections.mistakes.queries import find
from twiceshy.queries import advice_in_force
from twiceshy.queries.review import Reviewable, review
from twiceshy.schemas import events
from twiceshy.schemas.errors import InvalidInput, NotFound
from twiceshy.schemas.limits import MAX_NAME_CHARS
from twiceshy.schemas.text import one_line
from twiceshy.sdk.engine import Time
from twiceshy.sdk.reading import Reading
from twiceshy.sdk.syncing import Synchronised, synchronise


class Decisions(Reading):
    def mute(self, signature: str, *more: str) -> list[str]:
        """Take mistakes out of lists, blocks, hints and warnings. They are still counted. Gives their signatures."""
        return self._set_muted((signature, *more), muted=True)

    def unmute(self, signature: str, *more: str) -> list[str]:
        return self._set_muted((signature, *more), muted=False)

    def remember(self, text: str, match: str | None = None, block: bool = False, *, tool: str | None = None) -> str:
        """Make a rule for everyone, and give its id. It warns before a call like `match`, or may `block` it."""
        _require_length(text, directives.MAX_TEXT)
        if block and not match:
            raise InvalidInput("A rule that blocks needs a match: the command to refuse, such as 'git push --force'.")
        self.read(lambda views: _require_matchable(views, match, tool))
        event = self._decide(events.Remembered(text, match, block, tool))
        assert isinstance(event, events.Remembered)
        return directive_id(event.text)

    def review(self, at: Time = None, known_at: Time = None) -> list[Reviewable]:
        """What waits for a person: risky cures, which nobody is told, and preferences, which only their user is."""
        return self.read(review, at, known_at)

    def approve(self, id: str, text: str | None = None) -> Reviewable:
        """Let everyone's agents be told a cure or a preference, in your own words if you give a `text`."""
        is_learned = isinstance(self._reviewed(id), LearnedFixView)
        if text is not None:
            _require_length(text, MAX_TEXT if is_learned else directives.MAX_TEXT)
        self._decide(events.Reviewed(id, "approved", text))
        return self._reviewed(id)

    def reject(self, id: str) -> Reviewable | None:
        """Keep a lesson, rule or preference from agents. A signature stands for its fix, whether stated or learned."""
        taken_back = self.read(lambda views: advice_in_force.rejections(views, id))
        self.append(*taken_back)
        return self._reviewed(first.lesson) if isinstance(first := taken_back[0], events.Reviewed) else None

    def change_rule(
        self,
        pattern: str,
        action: Literal["retire", "replace", "block", "unblock"],
        text: str | None = None,
        *,
        tool: str | None = None,
        match: str | None = None,
    ) -> None:
        def named(views: Views) -> tuple[str, str | None]:
            found = views.get(PATTERNS, pattern)
            if views.get(directives.BY_ID, pattern) or (found and not views.get(MISTAKES, pattern)):
                return pattern, None
            try:
                return find(views, pattern)[1:]
            except NotFound:
                raise NotFound(f"No pattern or signature is named {pattern!r}. `twiceshy rules` lists them.") from None

        if text:
            _require_length(text, MAX_RULE_CHARS)
        name, anchor = self.read(named)
        if action == "block":
            self.read(
                lambda views: _require_matchable(views, match, tool) if match else _require_calls(views, name, tool)
            )
        self._decide(events.RuleChanged(name, action, text, anchor, tool, match))

    def publish(self, signature: str, to: str) -> str:
        """Put a lesson or rule in another namespace, for those that inherit it. Gives the one line that was sent."""
        target = self.engine.sibling(to)
        if target is self.engine:
            raise InvalidInput(f"It is in {to!r} already. Name the namespace that others inherit.")
        line = self.read(lambda views: advice_in_force.line_of(views, signature))
        event = events.Remembered(line.text, line.match, line.block, line.tool, list(line.keys), "published")
        # It is signed, but says nothing else of where it comes from.
        self._require_write()
        target.decide(replace(event, author=self._author()))
        return line.text

    def sync_file(self, folder: str | Path = ".", *, write: bool = True) -> Synchronised:
        """Take in the changes to the team's file of the repository at `folder`, and `write` this memory's to it."""
        return synchronise(self, Path(folder), write=write)

    def _set_muted(self, signatures: tuple[str, ...], *, muted: bool) -> list[str]:
        targets = self.read(lambda views: [find(views, name) for name in signatures])
        self.append(*(events.Muted(one.named, one.anchor, muted) for one in targets))
        return [one.signature for one in targets]

    def _reviewed(self, id: str) -> Reviewable:
        def answer(views: Views) -> LearnedFixView | DirectiveView:
            if directive := views.get(directives.BY_ID, id):
                return said.view(id, directive)
            if views.get(STANDINGS, id):
                return observed.lesson(views, id)
            raise NotFound(f"Nothing has the id {one_line(id, 60)!r}. `twiceshy review` lists what waits.")

        return self.read(answer)

    def _decide(self, decision: events.Event) -> events.Event:
        event = self._prepared(decision)[0]
        self.engine.decide(event)
        return event


def _require_length(text: str, limit: int) -> None:
    if not 0 < len(text.strip()) <= limit:
        raise InvalidInput(f"The text has {len(text.strip()):,} characters, and must have 1 to {limit:,}.")


def _require_matchable(views: Views, match: str | None, tool: str | None) -> None:
    if match is not None and not (len(match) <= MAX_NAME_CHARS and can_match(match)):
        raise InvalidInput(f"{one_line(match, 60)!r} could match no call. Give a command, such as 'git push --force'.")
    if tool and not match:
        raise InvalidInput("A tool only narrows a match. Give the match too.")
    if tool and family(tool) not in (SHELL, READ, EDIT):
        has_calls = views.items(TOOLS_USED, limit=1)
        if has_calls and not views.get(TOOLS_USED, tool):
            raise InvalidInput(
                f"No agent here has called a tool named {one_line(tool, 60)!r}, so the rule could match nothing. "
                "Check its spelling, or leave the tool out."
            )


def _require_calls(views: Views, name: str, tool: str | None) -> None:
    """With no match, a rule blocks the calls that made its mistake."""
    if (pattern := views.get(PATTERNS, name)) is None:
        return
    sample = views.get(SAMPLES, pattern.signature)
    if sample is None or sample.args is None:
        raise InvalidInput(
            "This rule could block nothing, since its failures were recorded without a call. "
            "Give a match: the command to refuse."
        )
    if tool and family(tool) != family(pattern.tool):
        raise InvalidInput(f"This rule could block nothing, since its failures are calls to {pattern.tool}.")
