"""Measures speed and memory on a real server with the append-only file on, each figure beside its floor.

    python benchmarks/speed.py [--scale 0.1] [--tcp] [--data FOLDER] [latency] [rebuild] [growth] [agents] [real]

At full scale it takes over 20 minutes and 3 GB. FOLDER holds errors.jsonl, for the part `real`.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from random import Random
from statistics import median, quantiles

import msgspec
import redis

from twiceshy.projections.registry import registry

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks import workload
from tests.servers import RedisServer, eventually, free_port
from twiceshy import Memory
from twiceshy.schemas.events import Event, Resolve
from twiceshy.store.keys import Keys

DEFAULT_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
COMMAND = [sys.executable, "-m", "twiceshy"]
# One mistake in this many has a fix, so that hints and blocks carry some and are recorded as shown.
FIXED_EVERY = 10


class Bench:
    def __init__(self, server: RedisServer, scale: float, data: Path) -> None:
        self.server, self.url, self.scale, self.data = server, server.url, scale, data
        self.client = redis.Redis.from_url(server.url, protocol=2, socket_timeout=600)
        self.environment = os.environ | {"TWICESHY_URL": server.url, "TWICESHY_HOME": str(server.folder / "home")}

    def sized(self, number: int) -> int:
        return max(100, round(number * self.scale))

    def fill(self, namespace: str, entries: Iterable[bytes]) -> None:
        entries = iter(entries)
        with Memory(self.url, namespace, deadline=None) as memory:
            while chunk := list(islice(entries, 5000)):
                memory.engine.append(chunk)

    def with_signatures(self, signatures: int) -> Memory:
        namespace = f"signatures-{signatures}"
        self.fill(namespace, workload.failures(signatures, signatures, with_calls=True))
        with Memory(self.url, namespace, deadline=None) as memory:
            fixed = memory.mistakes(0)[::FIXED_EVERY]
            memory.append(*(Resolve(mistake.signature, "install it before the job starts") for mistake in fixed))
            memory.engine.catch_up()
        return Memory(self.url, namespace)

    def settle(self) -> None:
        """A rewrite of the append-only file, set off by the loading, would take a core from what is measured."""
        eventually(lambda: not self.client.info("persistence")["aof_rewrite_in_progress"], 600)

    def clear(self) -> None:
        self.client.flushall()
        self.settle()

    @contextmanager
    def worker(self, *namespaces: str) -> Iterator[subprocess.Popen[bytes]]:
        process = subprocess.Popen([*COMMAND, "worker"], env=self.environment, stderr=subprocess.DEVNULL)
        try:
            eventually(
                lambda: all(self.client.exists(Keys(namespace, registry().layout).lease) for namespace in namespaces)
            )
            yield process
        finally:
            process.terminate()
            process.wait()

    def read_floor(self, namespace: str) -> float:
        """In a new process, since this one's large heap would slow the garbage collector, and so the floor."""
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(read_and_decode, self.url, namespace).result()

    def rebuilding(self, namespace: str) -> subprocess.Popen[bytes]:
        command = [*COMMAND, "--namespace", namespace, "replay", "--rebuild"]
        return subprocess.Popen(command, env=self.environment, stdout=subprocess.DEVNULL)

    def rebuild(self, namespace: str) -> float:
        """Seconds for the whole command, with its start."""
        self.settle()
        started = time.perf_counter()
        assert self.rebuilding(namespace).wait() == 0, "the rebuild failed"
        return time.perf_counter() - started


def read_and_decode(url: str, namespace: str) -> float:
    client, decode, position = redis.Redis.from_url(url, protocol=2), msgspec.json.Decoder(Event).decode, b"0-0"
    started = time.perf_counter()
    while found := client.xread({Keys(namespace).events: position}, count=1000):
        for position, fields in found[0][1]:  # noqa: B007
            decode(fields[b"event"])
    return time.perf_counter() - started


def timed(action: Callable[..., object], *arguments: object, **options: object) -> float:
    started = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - started


def p99(times: list[float]) -> float:
    return quantiles(times, n=100)[98]


def agent_calls(memory: Memory, signatures: int, calls: int, seed: int) -> dict[str, list[float]]:
    """A run of each kind of call. Mixed in among the others, the floor would find its caches cold and flatter them."""
    random, client = Random(seed), redis.Redis.from_url(memory.engine.address.url, protocol=2)
    sessions = [f"agent-{seed}-{number // workload.EVENTS_PER_SESSION}" for number in range(calls)]
    failed, asked = ([workload.call(random.randrange(signatures), random) for _ in sessions] for _ in range(2))
    entries = [{"event": json.dumps({"type": "failure", **call})} for call in failed]
    lines = (f"go test ./{workload.name(random.randrange(signatures))}/... 2>&1 | tail -40" for _ in sessions)
    worked = [(line, workload.output(random)) for line in lines]
    requests = [workload.request(random.randrange(signatures)) for _ in sessions]
    return {
        "XADD": [timed(client.xadd, "floor", entry) for entry in entries],
        "record_failure": [
            timed(memory.record_failure, **call, session=session)
            for call, session in zip(failed, sessions, strict=True)
        ],
        "check": [
            timed(memory.check, call["tool"], call["args"], session=session)
            for call, session in zip(asked, sessions, strict=True)
        ],
        "context": [
            timed(memory.context, request, session=session) for request, session in zip(requests, sessions, strict=True)
        ],
        "record_success": [
            timed(memory.record_success, "shell", line, output, session=session)
            for (line, output), session in zip(worked, sessions, strict=True)
        ],
    }


def latency(bench: Bench) -> None:
    sizes = (1000, bench.sized(100_000))
    memories = [bench.with_signatures(size) for size in sizes]
    bench.settle()
    for with_worker in (False, True):
        few: dict[str, list[float]] = {}
        many: dict[str, list[float]] = {}
        with bench.worker(*(memory.namespace for memory in memories)) if with_worker else nullcontext():
            for turn in range(10):
                for memory, size, found in zip(memories, sizes, (few, many), strict=True):
                    for name, times in agent_calls(memory, size, 200, turn + 10 * with_worker).items():
                        found.setdefault(name, []).extend(times)
        print(f"\n{sizes[1]:,} signatures, {'with a' if with_worker else 'no'} worker")
        print(f"{'':16}{'median µs':>10}{'× floor':>9}{'p99 µs':>9}{'× floor':>9}{'× at 1,000':>12}")
        floor = many["XADD"]
        for name, times in many.items():
            middle, growth = median(times), median(times) / median(few[name])
            print(
                f"{name:16}{middle * 1e6:10.0f}{middle / median(floor):9.1f}"
                f"{p99(times) * 1e6:9.0f}{p99(times) / p99(floor):9.1f}{growth:12.2f}"
            )


def rebuild(bench: Bench) -> None:
    events = bench.sized(300_000)
    print(f"\nRebuild of {events:,} one-line failures")
    for signatures, with_calls in ((bench.sized(100_000), False), (1000, False), (bench.sized(100_000), True)):
        bench.fill("rebuild", workload.failures(events, signatures, with_calls=with_calls))
        bench.settle()
        floors = [bench.read_floor("rebuild")]
        took = bench.rebuild("rebuild")
        floor = median([*floors, bench.read_floor("rebuild"), bench.read_floor("rebuild")])
        print(
            f"{signatures:8,} signatures, {'with id, session and call' if with_calls else 'tool and error only':26}"
            f"{took:6.1f} s, floor {floor:.2f} s, {took / floor:5.1f}×, {events / took:,.0f} events/s"
        )
        bench.clear()


def growth(bench: Bench) -> None:
    print("\nGrowth, on failures with id, session and arguments; ten of each signature")
    per_event = []
    for events in (bench.sized(100_000), bench.sized(1_000_000)):
        bench.clear()
        empty = bench.client.info("memory")["used_memory"]
        bench.fill("growth", workload.failures(events, events // 10, with_calls=True))
        stream = bench.client.info("memory")["used_memory"] - empty
        bench.settle()
        started, rebuilding = time.perf_counter(), bench.rebuilding("growth")
        peak = peak_megabytes(rebuilding)
        assert rebuilding.returncode == 0, "the rebuild failed"
        per_event.append((time.perf_counter() - started) / events)
        views = bench.client.info("memory")["used_memory"] - empty - stream
        print(
            f"{events:10,}: {per_event[-1] * 1e6:.0f} µs each ({per_event[-1] / per_event[0]:.2f}×), "
            f"peak {peak:.0f} MB; Redis bytes per event: {stream / events:.0f} in the stream, "
            f"{views / events:.0f} in the views"
        )
    bench.client.unlink(*(key for key in bench.client.scan_iter() if key.decode() != Keys("growth").events))
    with bench.worker("growth") as worker, Memory(bench.url, "growth") as memory:
        print(f"peak memory of the worker: {peak_megabytes(worker, lambda: memory.status().lag == 0):.0f} MB")


def peak_megabytes(process: subprocess.Popen[bytes], is_done: Callable[[], bool] = lambda: False) -> float:
    """Sampled with ps, because a child's own high-water mark starts at the size of the process that forked it."""
    peak = 0
    while process.poll() is None and not is_done():
        resident = subprocess.run(["ps", "-o", "rss=", "-p", str(process.pid)], capture_output=True).stdout
        peak = max(peak, int(resident.strip() or 0))
        time.sleep(0.25)
    return peak / 1024


def one_of_many(url: str, namespace: str, signatures: int, seed: int, start: float) -> dict[str, list[float]]:
    random, client = Random(seed), redis.Redis.from_url(url, protocol=2)
    times: dict[str, list[float]] = {"XADD": [], "record_failure": [], "stale": []}
    with Memory(url, namespace) as memory:
        memory.record_failure(**workload.call(0, random))
        time.sleep(max(0, start - time.time()))
        for _ in range(100):
            time.sleep(random.expovariate(10))
            failed = workload.call(random.randrange(signatures), random)
            times["XADD"].append(timed(client.xadd, "floor", {"event": json.dumps(failed)}))
            started = time.perf_counter()
            hint = memory.record_failure(**failed, session=f"agent-{seed}")
            times["stale" if hint.stale else "record_failure"].append(time.perf_counter() - started)
    return times


def agents(bench: Bench) -> None:
    signatures, count = bench.sized(100_000), 50
    memory = bench.with_signatures(signatures)
    bench.settle()
    print(f"\n{count} agent processes in one namespace, each failing about 10 times a second")
    for with_worker in (False, True):
        before = memory.status().applied
        with (
            bench.worker(memory.namespace) if with_worker else nullcontext(),
            ProcessPoolExecutor(count, multiprocessing.get_context("fork")) as pool,
        ):
            arguments, start = (bench.url, memory.namespace, signatures), time.time() + 3
            results = [pool.submit(one_of_many, *arguments, seed, start) for seed in range(count)]
            floor, times, stale = (
                [took for result in results for took in result.result()[name]]
                for name in ("XADD", "record_failure", "stale")
            )
        memory.engine.catch_up()
        assert memory.status().applied - before >= len(floor), "events were lost"
        print(
            f"{'with a' if with_worker else 'no':>6} worker: record_failure median {median(times) * 1e3:.1f} ms "
            f"({median(times) / median(floor):.1f}× XADD), p99 {p99(times) * 1e3:.1f} ms "
            f"({p99(times) / p99(floor):.1f}×), {len(stale)} stale answers of {len(floor):,}"
        )


def real(bench: Bench) -> None:
    path = bench.data / "errors.jsonl"
    if not path.exists():
        print(f"\nReal errors: skipped, since {path} is absent")
        return
    records = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    errors = [record for record in records if "\n" in record["error"].strip()]
    events = bench.sized(20_000)
    # Trailing spaces make every text differ, so that no fingerprint comes from the cache.
    entries = [
        {"type": "failure", "tool": record["tool"], "error": record["error"] + " " * (number // len(errors))}
        for number in range(events)
        for record in [errors[number % len(errors)]]
    ]
    bench.fill("real", map(msgspec.json.encode, entries))
    floor, took = bench.read_floor("real"), bench.rebuild("real")
    size = sum(len(record["error"]) for record in errors) / len(errors)
    print(f"\nRebuild of {events:,} real multi-line errors, {size:,.0f} characters on average")
    print(f"{events / took:,.0f} events/s, {took / floor:.0f}× the floor")


PARTS = {part.__name__: part for part in (latency, rebuild, growth, agents, real)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="|".join(PARTS))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of events and signatures")
    parser.add_argument("--tcp", action="store_true", help="use loopback TCP rather than a Unix socket")
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is named {unknown.pop()!r}")
    with RedisServer(free_port() if options.tcp else 0) as server:
        os.environ["TWICESHY_HOME"] = str(server.folder / "home")
        bench = Bench(server, options.scale, options.data)
        version = bench.client.info("server")["redis_version"]
        print(f"Redis {version} on {'loopback' if options.tcp else 'a Unix socket'}, {os.cpu_count()} cores")
        for name in options.parts:
            PARTS[name](bench)
            bench.clear()


if __name__ == "__main__":
    main()
