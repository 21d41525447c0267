"""The worker: finds namespaces, takes its share of them by lease, and keeps their views up to date."""

import asyncio
import os
import signal
import socket
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from math import ceil
from typing import Any

from twiceshy.consumers.brokers import broker_for
from twiceshy.consumers.subscription import Subscription
from twiceshy.schemas.errors import StoreError
from twiceshy.store import leases
from twiceshy.store.addresses import Address
from twiceshy.store.keys import Keys
from twiceshy.store.link import Link
from twiceshy.store.log import Log
from twiceshy.store.logs import logger
from twiceshy.store.namespaces import checked_namespace
from twiceshy.store.spool import Spool, spooled_namespaces

_TICK_SECONDS = 1.0
_TIMEOUT_SECONDS = 5


class Worker:
    def __init__(self, address: Address, only: Sequence[str] | None = None) -> None:
        self.name = f"{socket.gethostname()}-{os.getpid()}-{os.urandom(2).hex()}"
        self.link = Link(address, _TIMEOUT_SECONDS)
        self.subscriptions: dict[str, Subscription] = {}
        self.error: str | None = None
        self.only = [checked_namespace(name) for name in only] if only else None
        self.namespaces: list[str] = self.only or []
        self._leases = leases.Leases(self.link, self.name)
        self._tasks: set[asyncio.Task[None]] = set()
        self._log = logger().bind(worker=self.name)

    async def run_until_signalled(self) -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await self.run(stop)

    async def run(self, stop: asyncio.Event) -> None:
        """Raises if the store cannot be used at the start. After that it outlasts any outage."""
        await asyncio.to_thread(self._check_store)
        broker = broker_for(self.link)
        await broker.start()
        self._log.info("worker_started", store=self.link.address.label)
        try:
            while not stop.is_set():
                try:
                    held = await asyncio.to_thread(self._take_share, list(self.subscriptions))
                    self.error = None
                except StoreError as error:
                    if self.error is None:
                        self._log.warning("store_unavailable", reason=str(error))
                    held, self.error = list(self.subscriptions), str(error)
                for namespace in set(self.subscriptions).difference(held):
                    self._log.info("namespace_released", namespace=namespace)
                    self._spawn(self.subscriptions.pop(namespace).stop())
                for namespace in held:
                    if namespace not in self.subscriptions:
                        self._log.info("namespace_taken", namespace=namespace)
                        self.subscriptions[namespace] = Subscription(self.link, broker, namespace)
                    self._spawn(self.subscriptions[namespace].tend())
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), _TICK_SECONDS)
        finally:
            await asyncio.gather(*(one.stop() for one in self.subscriptions.values()), *self._tasks)
            await asyncio.to_thread(self._leave)
            await broker.stop()
            self.link.close()
            self._log.info("worker_stopped")

    def problems(self) -> list[str]:
        failing = [f"{name}: {one.error}" for name, one in self.subscriptions.copy().items() if one.error]
        return [self.error, *failing] if self.error else failing

    def _check_store(self) -> None:
        with self.link.client() as client:
            client.ping()

    def _take_share(self, had: list[str]) -> list[str]:
        for namespace in spooled_namespaces(self.link.address):
            Spool(self.link.address, namespace).drain(Log(self.link, Keys(namespace)).append)
        names = self.namespaces = self.only or leases.namespaces(self.link)
        share = len(names) if self.only else ceil(len(names) / self._leases.check_in())
        held: list[str] = []
        for namespace in dict.fromkeys([*had, *names]):
            if len(held) < share and self._leases.hold(namespace):
                held.append(namespace)
            elif namespace in had:
                self._leases.release(namespace)
        return held

    def _leave(self) -> None:
        with suppress(StoreError):
            for namespace in self.subscriptions:
                self._leases.release(namespace)
            self._leases.check_out()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
