"""The short local names of agents."""

import re
import unicodedata

from cardwatch.errors import CardwatchError
from cardwatch.store import Store

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


def checked_name(name: str) -> str:
    """A name is also a path segment and a folder."""
    if not _NAME.fullmatch(name):
        raise CardwatchError(f"'{name}' cannot be a name; use up to 64 letters, digits, dots, hyphens and underscores")
    return name


def slug(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text[:200]).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall("[a-z0-9]+", plain))[:40].strip("-")


def free_name(store: Store, *suggestions: str) -> str:
    """An unused name, made of the first suggestion that has letters or digits."""
    wanted = next(filter(None, map(slug, suggestions)), "agent")
    name, number = wanted, 1
    while store.agents.find(name):
        number += 1
        name = f"{wanted}-{number}"
    return name
