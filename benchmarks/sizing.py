"""What an event costs in a real server's memory and files.

python benchmarks/sizing.py PATH...     # anything that `twiceshy import` reads
"""

import argparse
import os
import subprocess
import sys

import redis

from twiceshy.store.keys import Keys
from twiceshy.store.local_server import throwaway_store

KEYS = Keys("sizing")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", metavar="PATH")
    paths = parser.parse_args().paths
    with throwaway_store() as url, redis.Redis.from_url(url) as client:
        environment = os.environ | {"TWICESHY_URL": url, "TWICESHY_NAMESPACE": KEYS.namespace}
        for command in (["import", *paths], ["list"]):
            subprocess.run(
                [sys.executable, "-m", "twiceshy", *command], env=environment, check=True, stdout=subprocess.DEVNULL
            )
        entries = [fields[b"event"] for _, fields in client.xrange(KEYS.events)]
        sizes = {
            "the event's JSON": sum(map(len, entries)),
            "stream, in memory": client.memory_usage(KEYS.events, samples=0),
            "views, in memory": sum(client.memory_usage(key, samples=0) for key in client.scan_iter(KEYS.views + "*")),
            "append-only file": client.info()["aof_current_size"],
        }
        print(f"{len(entries):,} events on Redis {client.info()['redis_version']}. Bytes per event:")
    for name, size in sizes.items():
        print(f"{name:20} {size / len(entries):8,.0f}")


if __name__ == "__main__":
    main()
