"""What a store's URL means."""

import os
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from twiceshy.schemas.errors import InvalidInput
from twiceshy.store.home import home
from twiceshy.store.local_server import LocalServer

_FORMS = (
    "redis://HOST:PORT/DB, rediss://..., unix:///PATH, redis+cluster://HOST:PORT, "
    "redis+sentinel://HOST:PORT,HOST:PORT/MASTER, or memory://"
)
# twiceshy reads replies as RESP2 bytes whatever the URL asks for.
_OWN_OPTIONS = {"protocol", "decode_responses", "legacy_responses"}


@dataclass(frozen=True)
class Address:
    """`url` is what redis-py connects to. `label` names the store in messages and holds no password."""

    kind: Literal["server", "cluster", "sentinel", "memory"]
    url: str = field(repr=False)
    label: str
    local: LocalServer | None = None
    nodes: tuple[tuple[str, int], ...] = ()
    master: str = ""
    sentinel_options: dict[str, Any] = field(default_factory=dict, repr=False)


def resolve_address(url: str | None = None) -> Address:
    """The argument, else TWICESHY_URL, else the private local server."""
    url = (url or os.environ.get("TWICESHY_URL") or "").strip()
    if not url:
        server = LocalServer(home())
        return Address("server", server.url, f"the local store in {server.folder}", server)
    try:
        return _parse(url)
    except ValueError:
        raise InvalidInput(f"The store's URL (TWICESHY_URL) is not in a known form. Use {_FORMS}.") from None


def _parse(url: str) -> Address:
    parts = urlsplit(url)
    scheme, _, topology = parts.scheme.partition("+")
    credentials, at, hosts = parts.netloc.rpartition("@")
    label = f"{parts.scheme}://{hosts}{parts.path}"
    options = {name: value for name, value in parse_qsl(parts.query) if name not in _OWN_OPTIONS}
    own = {name: options.pop(f"sentinel_{name}") for name in ("username", "password") if f"sentinel_{name}" in options}
    query = f"?{urlencode(options)}" if options else ""
    if parts.scheme == "memory":
        return Address("memory", url, label)
    if parts.scheme == "unix" and parts.path:
        return Address("server", f"unix://{parts.netloc}{parts.path}{query}", label)
    if scheme not in ("redis", "rediss") or topology not in ("", "cluster", "sentinel"):
        raise ValueError
    default_port = 26379 if topology == "sentinel" else 6379
    nodes = tuple(
        (node.hostname or "localhost", node.port or default_port)
        for node in (urlsplit(f"//{h}") for h in hosts.split(","))
    )
    first = f"{scheme}://{credentials}{at}{hosts.partition(',')[0]}"
    if topology == "cluster":
        return Address("cluster", first + query, label, nodes=nodes)
    if topology == "sentinel":
        master, _, database = parts.path.strip("/").partition("/")
        if not master:
            raise ValueError
        return Address("sentinel", f"{first}/{database or 0}{query}", label, None, nodes, unquote(master), own)
    return Address("server", f"{first}{parts.path}{query}", label)
