"""Prometheus metrics. Counts come from the store, so they outlast a worker and follow a namespace to its next one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from twiceshy.operations.health import judge, standings
from twiceshy.schemas.errors import StoreError
from twiceshy.store.link import Link

if TYPE_CHECKING:
    from twiceshy.consumers.worker import Worker

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# Each metric's name, the field of `Standing` that it shows, and its help.
_COUNTERS = (
    ("events", "events", "Entries appended to the stream."),
    ("applied", "applied", "Events folded into the views."),
    ("duplicates", "duplicates", "Events dropped because their id was seen before."),
    ("dead_letters", "dead_letters", "Entries that could not be applied."),
)
_GAUGES = (
    ("lag_events", "lag", "Entries that wait to be folded."),
    ("oldest_unfolded_seconds", "oldest_unfolded_seconds", "How long the first of them has waited."),
    ("oldest_undelivered_seconds", "oldest_undelivered_seconds", "How long a notice has waited for the webhook."),
    ("stream_entries", "in_stream", "Entries that the server holds in memory."),
    ("leased", "worker", "Whether a worker holds the namespace."),
    ("rebuilding", "rebuild", "Whether new views are being built."),
)


def render_metrics(link: Link, worker: "Worker | None" = None) -> bytes:
    """Prometheus text, to be served as `CONTENT_TYPE`. Blocks on the store; an outage gives `twiceshy_store_up 0`."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Scrape(link, worker))
    return generate_latest(registry)


class _Scrape(Collector):
    def __init__(self, link: Link, worker: "Worker | None") -> None:
        self._link = link
        self._worker = worker

    def collect(self) -> Iterator[Metric]:
        worker = self._worker
        try:
            found, is_up = standings(self._link, worker), True
        except StoreError:
            found, is_up = [], False
        yield GaugeMetricFamily("twiceshy_store_up", "Whether the store answered.", is_up)
        yield GaugeMetricFamily("twiceshy_healthy", "What /health says.", is_up and judge(found, worker).ok)
        for kind, metrics in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            for name, field, meaning in metrics:
                family = kind(f"twiceshy_{name}", meaning, labels=["namespace"])
                for one in found:
                    if not one.error:
                        value = getattr(one, field)
                        family.add_metric([one.namespace], value if isinstance(value, int | float) else bool(value))
                yield family
        if worker:
            yield GaugeMetricFamily(
                "twiceshy_worker_namespaces", "Namespaces that this worker holds.", len(worker.subscriptions)
            )
