"""Bearer tokens and their rights. Only a hash of each is kept."""

import hashlib
import hmac
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec
from filelock import FileLock
from msgspec import Struct

from twiceshy.schemas.errors import InvalidInput, NotFound, TwiceshyError
from twiceshy.store.home import home, private_folder
from twiceshy.store.namespaces import checked_namespace

Right: TypeAlias = Literal["read", "write", "admin"]

EVERY_NAMESPACE = "*"
_MIN_TOKEN_CHARS = 16


class Unauthenticated(TwiceshyError):
    """The server has tokens, and the request carries none of them."""


class Forbidden(TwiceshyError):
    """The caller's token lacks the right."""


class TokensUnreadable(TwiceshyError):
    """The tokens file cannot be used, so nobody is let in."""


class Rights(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The namespaces on which a caller has each right. Admin includes the other two; write does not include read."""

    name: str
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    admin: tuple[str, ...] = ()

    def may(self, right: Right, namespace: str) -> bool:
        granted = (*getattr(self, right), *self.admin)
        return namespace in granted or EVERY_NAMESPACE in granted

    def require(self, right: Right, namespace: str) -> None:
        if not self.may(right, namespace):
            raise Forbidden(
                f"The token {self.name!r} has no {right} right on the namespace {namespace!r}. "
                f"Make one that has with `twiceshy token create NAME --{right} NAMESPACE`."
            )


class Token(Rights, frozen=True, kw_only=True):
    sha256: str
    created: datetime | None = None


ALL_RIGHTS = Rights(name="local", admin=(EVERY_NAMESPACE,))


class Tokens:
    """The tokens file, read again whenever it changes, and the one token that TWICESHY_ADMIN_TOKEN may give."""

    def __init__(self) -> None:
        named = os.environ.get("TWICESHY_TOKENS_FILE")
        self.path = Path(named).expanduser() if named else home() / "tokens.json"
        self._given: list[Token] = []
        if secret := os.environ.get("TWICESHY_ADMIN_TOKEN", "").strip():
            if len(secret) < _MIN_TOKEN_CHARS:
                raise InvalidInput(
                    f"TWICESHY_ADMIN_TOKEN is too easy to guess. Use {_MIN_TOKEN_CHARS} characters or more."
                )
            self._given = [Token(name="TWICESHY_ADMIN_TOKEN", admin=(EVERY_NAMESPACE,), sha256=_digest(secret))]
        self._in_force = bool(named or secret)
        self._cached: tuple[object, list[Token]] = None, []

    def in_force(self) -> bool:
        """Once true it stays so: losing the file, or the last token in it, must not open a running server."""
        self._in_force = self._in_force or os.path.lexists(self.path)
        return self._in_force

    def all(self) -> list[Token]:
        return [*self._given, *self._stored()]

    def rights_of(self, secret: str | None) -> Rights | None:
        if not self.in_force():
            return ALL_RIGHTS
        digest = _digest(secret or "").encode()
        matches = [token for token in self.all() if hmac.compare_digest(token.sha256.encode(), digest)]
        return matches[0] if matches and secret else None

    def create(self, rights: Rights) -> str:
        """Gives the secret, which cannot be had again."""
        if not (rights.name.strip() and rights.name.isprintable()):
            raise InvalidInput("A token's name is one line of text, such as `ci`.")
        if not [checked_namespace(name) for name in (*rights.read, *rights.write, *rights.admin)]:
            raise InvalidInput("The token has no rights. Give --read, --write or --admin a namespace, or '*' for all.")
        secret = f"tws_{secrets.token_urlsafe(32)}"
        with self._editing() as tokens:
            if any(token.name == rights.name for token in tokens):
                raise InvalidInput(f"A token named {rights.name!r} exists. Revoke it first, or choose another name.")
            created = datetime.now(UTC).replace(microsecond=0)
            tokens.append(Token(**msgspec.structs.asdict(rights), sha256=_digest(secret), created=created))
        return secret

    def revoke(self, name: str) -> None:
        with self._editing() as tokens:
            if all(token.name != name for token in tokens):
                raise NotFound(f"The tokens file has no token named {name!r}. `twiceshy token list` shows them.")
            tokens[:] = [token for token in tokens if token.name != name]

    def _stored(self) -> list[Token]:
        try:
            stat = self.path.stat()
            version = stat.st_ino, stat.st_mtime_ns, stat.st_size
            if version != self._cached[0]:
                self._cached = version, msgspec.json.decode(self.path.read_text("utf-8-sig"), type=list[Token])
        except FileNotFoundError:
            return []
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise TokensUnreadable(
                f"Cannot read the tokens in {self.path}: {error}. Mend the file, or delete it and make new tokens."
            ) from error
        return self._cached[1]

    @contextmanager
    def _editing(self) -> Iterator[list[Token]]:
        private_folder(self.path.parent)
        with FileLock(f"{self.path}.lock"):
            tokens = list(self._stored())
            yield tokens
            draft = Path(f"{self.path}.new")
            draft.touch(0o600)
            draft.write_bytes(msgspec.json.format(msgspec.json.encode(tokens)) + b"\n")
            draft.replace(self.path)


def _digest(secret: str) -> str:
    # The secrets are random, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
