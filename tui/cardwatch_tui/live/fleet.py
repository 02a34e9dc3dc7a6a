"""The registry as the dashboard last saw it, kept current from what changed since its cursor."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from cardwatch.model import PEER, Agent, Cursor, EngineStatus, Level, Update
from cardwatch.registry import Registry
from cardwatch_tui.live.order import Order, SortKey

if TYPE_CHECKING:
    from cardwatch.model import ChannelStatus

WORST_FIRST = attrgetter("urgency")


def _is_counted(agent: Agent) -> bool:
    """The counts are of peers, and of any card of ours that is in trouble."""
    return agent.kind == PEER or agent.status != "ok"


class Reading(NamedTuple):
    update: Update
    order: Order
    alert_counts: dict[Level, int]
    engine: EngineStatus


class Fleet:
    def __init__(self) -> None:
        self.peers: dict[int, Agent] = {}
        self.order = Order(WORST_FIRST)
        self.owned: dict[int, Agent] = {}
        self.status_counts: Counter[str] = Counter()
        self.alert_counts: dict[Level, int] = {}
        self.engine = EngineStatus()
        self.channels: Sequence[ChannelStatus] | None = None  # until first read
        self.problem = ""  # why the last reading failed
        self.version = 0  # goes up with any change to agents, alerts, needs or owned cards
        self._cursor: Cursor | None = None
        self._words: dict[int, str] = {}

    def read(self, registry: Registry) -> Reading:
        """Blocks, and changes nothing here. Apply one reading before taking the next."""
        update = registry.agents.since(self._cursor)
        peers = [agent for agent in update.agents if agent.kind == PEER]
        if update.complete:
            order = self.order.of(peers)
        else:
            order = self.order.replacing(
                [self.peers[agent.id] for agent in update.agents if agent.id in self.peers], peers
            )
        return Reading(update, order, registry.alerts.counts(), registry.engine())

    def sort_by(self, key: SortKey) -> None:
        if key is not self.order.key:
            self.order = Order(key).of(self.peers.values())

    def apply(self, reading: Reading) -> None:
        update = reading.update
        # A snooze ends without moving the cursor, but it shows in the counts.
        if (update.cursor, reading.alert_counts) != (self._cursor, self.alert_counts):
            self.version += 1
        if update.complete:
            self.peers, self.owned, self._words = {}, {}, {}
            self.status_counts = Counter()
        for agent in update.agents:
            if (known := self.agent(agent.id)) and _is_counted(known):
                self.status_counts[known.status] -= 1
            if _is_counted(agent):
                self.status_counts[agent.status] += 1
            if agent.kind != PEER:
                self.peers.pop(agent.id, None)  # it may have been one
            (self.peers if agent.kind == PEER else self.owned)[agent.id] = agent
            self._words.pop(agent.id, None)
        key, self.order = self.order.key, reading.order
        self.sort_by(key)  # another may have been chosen during the reading
        self.status_counts = +self.status_counts  # without the statuses that nobody has any more
        self._cursor, self.alert_counts, self.engine = update.cursor, reading.alert_counts, reading.engine
        self.problem = ""

    def words_of(self, agent: Agent) -> str:
        """What a filter's plain words are looked for in. It is kept, since each key searches every agent."""
        if (words := self._words.get(agent.id)) is None:
            parts = (agent.name, agent.title, agent.address, agent.status, *agent.settings.labels)
            words = self._words[agent.id] = " ".join(parts).casefold()
        return words

    def agent(self, id_: int | None) -> Agent | None:
        return self.peers.get(id_ or 0) or self.owned.get(id_ or 0)

    def by_name(self) -> dict[str, Agent]:
        return {agent.name: agent for agents in (self.peers, self.owned) for agent in agents.values()}
