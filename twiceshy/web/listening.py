"""The server's socket, and the refusal to offer it beyond this machine without tokens."""

import errno
import ipaddress
import socket

from twiceshy.schemas.errors import InvalidInput
from twiceshy.web.tokens import Tokens

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8750


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(_address(host)).is_loopback
    except ValueError:
        return False


def require_tokens(tokens: Tokens, why: str) -> None:
    if not (tokens.in_force() and tokens.all()):
        raise InvalidInput(
            f"{why}, so it needs a token. "
            "Make one with `twiceshy token create NAME --admin '*'`, or set TWICESHY_ADMIN_TOKEN."
        )


def listen(host: str, port: int, tokens: Tokens) -> socket.socket:
    if not is_loopback(host):
        require_tokens(tokens, f"Other machines could reach a server on {host!r}")
    address = _address(host)
    try:
        listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InvalidInput(
                f"Port {port} on {host} is in use. Choose another with --port (0 takes a free one), "
                "or run `twiceshy stop` if an earlier `twiceshy serve` has it."
            ) from None
        raise InvalidInput(f"Cannot listen on {host} port {port}: {error.strerror}. Check --host and --port.") from None
    # Connections inherit it. asyncio does not set it on these, and without it each response waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def _address(host: str) -> str:
    return DEFAULT_HOST if host.lower() == "localhost" else host.strip("[]")
