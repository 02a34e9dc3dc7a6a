"""Whether an engine is running on a registry, and what it last said of itself."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from cardwatch.errors import Note, load_steps
from cardwatch.settings.home import Home
from cardwatch.store import Store
from cardwatch.store.spans import Spans
from cardwatch.times import MINUTE

HEARTBEAT = 2.0
STALLED_AFTER = 15.0
LONGEST_BETWEEN_POLLS = 65 * MINUTE  # enough for an hourly job


@dataclass(frozen=True)
class EngineStatus:
    running: bool = False
    pid: int = 0
    heartbeat: float = 0
    address: str = ""  # where it serves owned cards; empty if it could not bind
    problem: str = ""
    child: bool = False  # started by a dashboard, and so makes way for one that was not
    stored_steps: Sequence[object] = ()
    stalled: bool = False  # worked out when the status is read
    api_address: str = ""  # where it serves the API; empty if that is off

    @property
    def problem_note(self) -> Note:
        return Note(self.problem, load_steps(self.stored_steps))


def announce(store: Store, status: EngineStatus) -> None:
    """Each heartbeat also extends the time that counts as watched."""
    with store.transaction():
        said = EngineStatus(**store.database.setting("engine") or {})
        if status.running or said.running:
            now, same = store.now(), said.running and (said.pid == status.pid or not status.running)
            since = said.heartbeat if same and 0 <= now - said.heartbeat <= STALLED_AFTER else now
            Spans(store.database).watched("engine", since, now, 0)
        store.database.set_setting("engine", asdict(status))


def note_polls(store: Store, now: float) -> None:
    """With no engine, the fleet counts as watched from one poll of every peer to the next, if that comes soon."""
    spans = Spans(store.database)
    said = EngineStatus(**store.database.setting("engine") or {})
    if said.running and now - said.heartbeat <= STALLED_AFTER:
        return
    began, last = spans.oldest_poll(), spans.last_watched()
    if began > last or last > now:
        spans.watched("poll", began if now - began <= LONGEST_BETWEEN_POLLS else now, now, LONGEST_BETWEEN_POLLS)


def engine_status(store: Store, home: Home) -> EngineStatus:
    said = EngineStatus(**store.database.setting("engine") or {})
    if not said.running:
        return said
    from filelock import FileLock, Timeout

    # A killed engine could not say goodbye, but the operating system has released its lock.
    try:
        with FileLock(home.lock("engine"), timeout=0):
            return replace(said, running=False, address="", api_address="")
    except (Timeout, OSError):
        return replace(said, stalled=store.now() - said.heartbeat > STALLED_AFTER)
