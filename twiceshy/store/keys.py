"""Every key that twiceshy uses. A namespace's keys share one hash tag, and so one cluster slot."""

STREAM_PATTERN = "twiceshy:{*}:events"
WORKERS = "twiceshy:workers"


class Keys:
    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        self.prefix = f"twiceshy:{{{namespace}}}:"
        self.events = self.prefix + "events"
        self.notices = self.prefix + "notices"
        self.lease = self.prefix + "lease"
        # A hash: `live` and `next` name generations, `notified` is where a restore left the notices.
        self.views = self.prefix + "views"

    def docs(self, generation: str) -> str:
        return f"{self.views}:{generation}:docs"

    def index(self, generation: str) -> str:
        return f"{self.views}:{generation}:index"
