"""The one document that every commit writes."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from twiceshy.engine.tables import Doc
from twiceshy.schemas.policy import Policy
from twiceshy.schemas.storage import START
from twiceshy.schemas.times import DAY

HEAD_KEY = "head"


class Head(Doc, frozen=True):
    """How far the views have come, and the little state that every fold and query needs.

    `regroup_after` is set while the log, somewhere after that position, has a grouping decision that these views were
    not built with. `stopped` says why each plug-in that raised is no longer folded. `ids` counts the events' ids.
    """

    # Other releases read the first five fields, so those keep their places.
    position: str = START
    applied: int = 0
    duplicates: int = 0
    dead_letters: int = 0
    era: int = 0
    policy: Policy = Policy()
    half_life_since: int = 0
    half_lives_before: float = 0.0
    holdout_since: int = 0
    regroup_after: str | None = None
    stopped: dict[str, str] = {}
    ids: int = 0

    def advanced(self, position: str, applied: int, duplicates: int, dead_letters: int) -> "Head":
        return replace(
            self,
            position=position,
            applied=self.applied + applied,
            duplicates=self.duplicates + duplicates,
            dead_letters=self.dead_letters + dead_letters,
        )

    @property
    def folded(self) -> int:
        return self.applied + self.duplicates + self.dead_letters

    def half_lives(self, at: int) -> float:
        """Time counted in half-lives. Ranks built on it never need ageing, since all would decay alike."""
        return self.half_lives_before + (at - self.half_life_since) / (self.policy.half_life_days * DAY)

    def with_policy(self, settings: Mapping[str, Any], at: int) -> "Head":
        head, policy = self, self.policy.changed(dict(settings))
        if policy.half_life_days != self.policy.half_life_days:
            head = replace(head, half_life_since=at, half_lives_before=self.half_lives(at))
        if policy.holdout != self.policy.holdout:
            head = replace(head, holdout_since=at)
        return replace(head, policy=policy)
