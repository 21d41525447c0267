"""Checks on every request, so that a web page elsewhere cannot use the browser of someone who can reach the server."""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

import msgspec
from litestar.datastructures import Headers, MutableScopeHeaders
from litestar.enums import ScopeType
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp, Message, Receive, Scope, Send

_RESPONSE_HEADERS = {"x-content-type-options": "nosniff", "x-frame-options": "DENY", "cache-control": "no-store"}


class Gate:
    """`names` are accepted as Host besides loopback's. An `exposed` server accepts any IP address too."""

    def __init__(self, app: ASGIApp, names: Collection[str], *, exposed: bool) -> None:
        self._app = app
        self._names = {_hostname(name) for name in names} - {""}
        self._exposed = exposed

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableScopeHeaders.from_message(message)
                for name, value in _RESPONSE_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._app
        if scope["type"] == ScopeType.HTTP and (refusal := self._refusal(scope["method"], Headers.from_scope(scope))):
            body = msgspec.json.encode({"error": refusal})
            app = ASGIResponse(body=body, status_code=403, media_type="application/json")
        await app(scope, receive, send_with_headers)

    def _refusal(self, method: str, headers: Headers) -> str | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if not self._is_own(_hostname(host)):
            return "This server does not answer to that Host. If the name is its own, start it with --allow-host NAME."
        if origin is not None:
            site = origin.lower().partition("://")[2]
            # A proxy may have replaced the Host, and then only the name that the operator gave can be compared.
            is_foreign = site != host and site not in self._names
        else:
            follows_link = method == "GET" and headers.get("sec-fetch-mode") == "navigate"
            is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not follows_link
        return "Requests from a page of another Origin are refused." if is_foreign else None

    def _is_own(self, name: str) -> bool:
        try:
            # DNS rebinding needs a name, so a bare address is safe.
            return ipaddress.ip_address(name).is_loopback or self._exposed
        except ValueError:
            return name == "localhost" or name in self._names


def _hostname(host: str) -> str:
    try:
        parts = urlsplit(host if "://" in host else f"//{host}")
    except ValueError:
        return ""
    return "" if "@" in parts.netloc else (parts.hostname or "").rstrip(".")
