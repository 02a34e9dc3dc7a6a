"""The short local names of agents."""

import re
import unicodedata
from collections.abc import Callable

from cardwatch.cards.urls import split
from cardwatch.errors import CardwatchError
from cardwatch.store import Store
from cardwatch.text import shorten

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_LONGEST_MADE = 40
_SAYS_NOTHING = {"", ".well-known", "agent-card", "agent", "card", "a2a", "rpc", "jsonrpc", "api", "v1"}


def checked_name(name: str) -> str:
    """A name is also a path segment and a folder."""
    if not _NAME.fullmatch(name):
        raise CardwatchError(
            f"'{shorten(name)}' cannot be a name; use up to 64 letters, digits, dots, hyphens and underscores"
        )
    return name


def slug(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text[:200]).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall("[a-z0-9]+", plain))[:_LONGEST_MADE].strip("-")


def address_title(url: str) -> str:
    """What to call a peer whose card has not been seen: its host, and what sets it apart on that host."""
    parts = split(url)
    host = (parts.hostname or "").removeprefix("www.")
    steps = [step.removesuffix(".json") for step in parts.path.split("/")]
    last = next((step for step in reversed(steps) if step not in _SAYS_NOTHING), "")
    return f"{host[: max(_LONGEST_MADE - 1 - len(last), 12)]}-{last}" if last else f"{host}-{parts.port or ''}"


class Namer:
    """Makes unused names. It remembers how far it has counted, so many of one kind take no longer each."""

    def __init__(self, is_taken: Callable[[str], object]) -> None:
        self._is_taken = is_taken
        self._counted: dict[str, int] = {}

    def make(self, *suggestions: str) -> str:
        """From the first suggestion that has letters or digits."""
        name = wanted = next(filter(None, map(slug, filter(None, suggestions))), "agent")
        while self._is_taken(name):
            self._counted[wanted] = self._counted.get(wanted, 1) + 1
            name = f"{wanted}-{self._counted[wanted]}"
        return name


def free_name(store: Store, *suggestions: str) -> str:
    return Namer(store.agents.find).make(*suggestions)
