"""What one poll found, before it is committed."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from cardwatch.changes.snapshot import Snapshot
from cardwatch.errors import Note
from cardwatch.net.certificates import Certificate
from cardwatch.net.failures import FetchError
from cardwatch.store.polls import Target
from cardwatch.watch.assess import Assessment


class Overdue(IntEnum):
    """Whose certificate is overdue for renewal."""

    NONE = 0
    CARD = 1
    ENDPOINT = 2


class Answer(NamedTuple):
    """What every poll that brings a card has to record."""

    milliseconds: int
    etag: str
    modified: str
    link_problems: dict[str, Note]  # by rule
    copy_age: int = 0  # of a cache's copy, if it is too old to tell of the present
    certificate: Certificate | None = None
    certificate_overdue: Overdue = Overdue.NONE  # without a certificate, this poll could not tell
    extended_failure: FetchError | None = None
    probe_failure: FetchError | None = None


class Position(NamedTuple):
    """Where a card was read and what it was, for the next poll to compare with. These are columns of `Target`."""

    url: str
    url_limit: int
    link_limit: int
    digest: str
    redirected_to: str
    links: str
    first_choice: str
    notice: str
    source: str
    extended: str


@dataclass(frozen=True, slots=True)
class Unchanged:
    answer: Answer


@dataclass(frozen=True, slots=True)
class Fetched:
    """A card that differs, or links to something that does, or has to be assessed again."""

    answer: Answer
    position: Position
    snapshot: Snapshot
    listed_keys: list[str]  # the thumbprints in the peer's key set


@dataclass(frozen=True, slots=True)
class Assessed:
    answer: Answer
    position: Position
    assessment: Assessment
    standard: str  # the rules and policy that it was assessed under


@dataclass(frozen=True, slots=True)
class PollResult:
    target: Target
    started: float
    found: Unchanged | Assessed | FetchError

    @property
    def failed(self) -> bool:
        return isinstance(self.found, FetchError) and not self.found.ours

    @property
    def fault(self) -> str:
        """A fault of our own that spoiled the poll. It says nothing of the peer."""
        return str(self.found) if isinstance(self.found, FetchError) and self.found.ours else ""
