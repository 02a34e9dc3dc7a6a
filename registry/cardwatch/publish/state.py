"""All that is remembered about one owned card, beside its contracts."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Annotated

from cardwatch.cards.document import JsonObject
from cardwatch.errors import Note, Step, dump_steps, load_steps
from cardwatch.settings.fields import DURATION, NUMBER, SWITCH, TEXT, URL, Setting
from cardwatch.text import listing
from cardwatch.times import iso

PERSON, PROBE = "person", "probe"


@dataclass(frozen=True)
class Publishing:
    """Where the card comes from and goes to. Each field becomes an option, and with a label a field of the forms."""

    source: Annotated[
        str,
        Setting(
            TEXT,
            "file",
            "Follow this file, or the card at this URL, from now on.",
            "File or URL",
            "a JSON card, or the agent's URL",
            "FILE",
        ),
    ]
    url: Annotated[
        str,
        Setting(
            URL,
            "url",
            "The card's public address, to read it back from.",
            "Public URL",
            "where the world reads it",
            "PUBLIC",
        ),
    ] = ""
    to: Annotated[
        str,
        Setting(
            TEXT, "to", "Also write the card and its keys into this web root.", "Web root", "also write it there", "DIR"
        ),
    ] = ""
    endpoint: Annotated[
        str, Setting(URL, "endpoint", "Use this endpoint in place of the file's.", "Endpoint", "in place of the file's")
    ] = ""
    auto_publish: Annotated[
        bool,
        Setting(
            SWITCH,
            "auto-publish/no-auto-publish",
            "Publish compatible edits of the file by themselves.",
            "Edits",
            "publish compatible ones by themselves",
        ),
    ] = False
    health_url: Annotated[
        str,
        Setting(
            URL,
            "health-url",
            "Degrade and restore by whether this URL answers 2xx.",
            "Health URL",
            "degrade while it fails",
        ),
    ] = ""
    health_every: Annotated[float, Setting(DURATION, "health-every", "How often to probe it (default 10s).")] = 10
    degrade_after: Annotated[
        int, Setting(NUMBER, "degrade-after", "Failed probes in a row that degrade (default 3).")
    ] = 3
    restore_after: Annotated[
        int, Setting(NUMBER, "restore-after", "Good probes in a row that restore (default 2).")
    ] = 2

    @property
    def app(self) -> str:
        """The address of the card that the agent serves itself, if that is the source and not a file."""
        return self.source if self.source.lower().startswith(("http://", "https://")) else ""


@dataclass(frozen=True)
class Degrade:
    unavailable: bool = False
    calls_per_minute: int | None = None
    skills: tuple[str, ...] = ()
    reason: str = ""
    until: float | None = None
    drained: tuple[str, ...] = ()  # the addresses of endpoints

    def words(self, as_time: Callable[[float], str] = iso) -> str:
        """What it takes away, and until when."""
        parts = [
            "unavailable" if self.unavailable else "",
            f"{self.calls_per_minute} calls a minute" if self.calls_per_minute else "",
            f"without {listing(self.skills)}" if self.skills else "",
            f"draining {listing(self.drained)}" if self.drained else "",
            f"until {as_time(self.until)}" if self.until else "",
        ]
        return ", ".join(filter(None, parts))


@dataclass(frozen=True)
class KeyRecord:
    thumbprint: str
    kid: str
    created: float
    signs_until: float | None = None  # set once a newer key has taken over


@dataclass(frozen=True)
class OldMajor:
    revision: int
    deprecated: float
    sunset: float


@dataclass(frozen=True)
class Turns:
    """The cards that an agent has served lately, to tell a deploy from replicas that take turns."""

    at: float = 0
    left: list[str] = field(default_factory=list)  # digests of the contracts that were replaced
    returned: bool = False  # one of them has already come back
    waiting: str = ""  # the digest of one that is back again
    reads: int = 0  # in a row that found it


@dataclass
class OwnedState:
    publishing: Publishing
    contracts: list[int] = field(default_factory=list)  # revisions; the last is published, the rest are rollbacks
    confirmed: int = 0  # the last of them that a person answered for; 0 if that is the published one
    retired: list[str] = field(default_factory=list)  # the keys of destinations that earlier contracts named
    old_majors: dict[str, OldMajor] = field(default_factory=dict)  # by path, such as v1
    degrades: dict[str, Degrade] = field(default_factory=dict)  # by PERSON or PROBE
    keys: list[KeyRecord] = field(default_factory=list)  # newest first
    revoked: list[str] = field(default_factory=list)  # thumbprints; the agent's own key set may still list them
    drop_foreign_signature: bool = False
    held_source: str = ""  # digest of the file's contract at the last rollback; it is not published by itself
    draft: str = ""  # one line on how the file differs from the contract
    draft_steps: tuple[Step, ...] = ()
    draft_level: str = ""  # a level, or `unreadable`
    recent_digests: list[str] = field(default_factory=list)  # of what we served lately, to tell a cache from a stranger
    degraded_digests: list[str] = field(default_factory=list)  # those of them that showed a degrade
    live: str = "unconfirmed"
    live_detail: str = ""
    live_steps: tuple[Step, ...] = ()
    engine: str = ""  # the address of the engine that last served it
    misses: int = 0  # read-backs in a row that did not find the card at its public address
    unwritten: bool = False  # the web root is behind the database
    written: list[str] = field(default_factory=list)  # the paths that we have put in the web root

    unsigned: str = ""  # why the served card does not show the degrades yet
    source_sha256: str = ""  # of the secret with which the agent's own card is read
    source_misses: int = 0  # reads of that card in a row that failed
    app_path: str = ""  # the card's path as the agent's app sees it; known once `Published` has been met there
    waiting_since: float = 0  # when its replicas began to disagree
    turns: Turns = field(default_factory=Turns)

    @property
    def public_url(self) -> str:
        """Where the world reads the served card, if that is known."""
        return self.publishing.url or (self.publishing.app if self.app_path else "")

    @property
    def draft_note(self) -> Note:
        return Note(self.draft, self.draft_steps)

    @property
    def live_note(self) -> Note:
        return Note(self.live_detail, self.live_steps)

    def drop_what_has_ended(self, now: float) -> None:
        self.degrades = {by: each for by, each in self.degrades.items() if not each.until or each.until > now}
        self.old_majors = {path: each for path, each in self.old_majors.items() if each.sunset > now}

    def to_json(self) -> JsonObject:
        return asdict(self) | {"draft_steps": dump_steps(self.draft_steps), "live_steps": dump_steps(self.live_steps)}

    @classmethod
    def from_json(cls, stored: JsonObject) -> "OwnedState":
        nested: JsonObject = {
            "publishing": Publishing(**stored["publishing"]),
            "old_majors": {path: OldMajor(**major) for path, major in stored["old_majors"].items()},
            "degrades": {
                by: Degrade(**each | {name: tuple(each.get(name, ())) for name in ("skills", "drained")})
                for by, each in stored["degrades"].items()
            },
            "turns": Turns(**stored.get("turns", {})),
            "keys": [KeyRecord(**key) for key in stored["keys"]],
            "draft_steps": load_steps(stored.get("draft_steps", ())),
            "live_steps": load_steps(stored.get("live_steps", ())),
        }
        return cls(**(stored | nested))
