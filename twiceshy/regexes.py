"""Regular expressions that are compiled when they are first used. A command needs a few of the hundreds there are."""

import re

_METHODS = ("match", "fullmatch", "search", "findall", "finditer", "split", "sub", "subn")


class _Compiled:
    """Holds a pattern's own methods, so that a call costs no more than it would on the pattern."""

    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern, self.flags = pattern, flags


class _Waiting(_Compiled):
    def __getattr__(self, name: str) -> object:
        if name not in _METHODS:
            raise AttributeError(name)
        compiled = re.compile(self.pattern, self.flags)
        for method in _METHODS:
            setattr(self, method, getattr(compiled, method))
        # A class with `__getattr__` is slower at every lookup, even of an attribute that it has.
        self.__class__ = _Compiled  # type: ignore[assignment]
        return getattr(self, name)


def regex(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """As `re.compile`. What it returns has the methods of a pattern, but cannot be passed to the functions of `re`."""
    return _Waiting(pattern, flags)  # type: ignore[return-value]
