"""A namespace's thresholds. A `policy` event changes them from that point on."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from twiceshy.schemas.errors import InvalidInput
from twiceshy.schemas.events import Count, Name, Share


class Policy(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    repeating_at: Count = 3
    half_life_days: Count = 30
    drift_hours: Count = 24

    promote_at: Count = 3
    promote_score: Annotated[int, Meta(ge=0, le=100)] = 40
    watch_days: Annotated[int, Meta(ge=0, le=3650)] = 7
    resistant_share: Share = 0.5
    holdout: Annotated[float, Meta(ge=0, le=0.5)] = 0.0

    quota: Share = 0.4
    quota_after: Count = 10
    quota_window: Annotated[int, Meta(ge=1, le=1000)] = 100
    source_quotas: dict[Name, Share] = {}
    export_cap: Share = 0.4

    confirm_sessions: Count = 2
    attempt_budget: Count = 5
    time_box_minutes: Count = 20
    session_days: Count = 14

    def changed(self, settings: dict[str, Any]) -> "Policy":
        try:
            return msgspec.convert(msgspec.structs.asdict(self) | settings, Policy)
        except msgspec.ValidationError as error:
            names = ", ".join(self.__struct_fields__)
            raise InvalidInput(f"Bad policy: {error}. The settings are: {names}.") from error
