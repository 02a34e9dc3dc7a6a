"""Putting what an import read into the registry, or only working out what that would change."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from cardwatch.cards.model import Card
from cardwatch.cards.urls import location_of, origin_of
from cardwatch.changes.needs import Need
from cardwatch.errors import CardwatchError, Note
from cardwatch.net.addresses import CARD_PATH, Address
from cardwatch.operations.address_secrets import AddressSecrets, Keep, Secrets, values_of
from cardwatch.operations.context import Context
from cardwatch.operations.entries import Contents, Entry, LocalServer
from cardwatch.operations.import_sources import Progress
from cardwatch.operations.names import Namer, address_title, checked_name, slug
from cardwatch.operations.needs import Needs, cards_of, check_names, check_need
from cardwatch.operations.peers import Peers
from cardwatch.publish.addresses import card_addresses
from cardwatch.publish.state import OwnedState
from cardwatch.store.agents import PEER, Agent
from cardwatch.store.settings import PEER_SETTINGS, UNSET, Settings, checked
from cardwatch.text import shorten

_BATCH = 5000  # to a transaction, so that a running engine never waits long
_BATCH_WITH_SECRETS = 50  # each is a file to write
_BATCH_OF_NEEDS = 200
_FIRST_POLLS_A_SECOND = 500


@dataclass
class Imported:
    """What an import did, or would do."""

    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)  # already watched
    removed: list[str] = field(default_factory=list)
    differences: dict[str, list[str]] = field(default_factory=dict)  # the keys that change, for each updated peer
    declared: list[Need] = field(default_factory=list)  # new or changed
    dropped: list[Need] = field(default_factory=list)
    commands: list[tuple[str, str, str]] = field(default_factory=list)  # peer, command, and where its output goes
    local_servers: list[LocalServer] = field(default_factory=list)
    other_kinds: int = 0
    prunes: bool = False
    remarks: list[Note] = field(default_factory=list)
    problems: list[Note] = field(default_factory=list)  # each names its place in the source

    @property
    def needs(self) -> int:
        return len(self.declared)

    @property
    def needs_consent(self) -> bool:
        return bool(self.commands or self.removed or self.dropped)


@lru_cache(maxsize=4 * _BATCH)
def identity(url: str) -> str:
    """Equal for the ways of writing one card's address."""
    return location_of((url if "://" in url else f"https://{url}").removesuffix(CARD_PATH))


def source_key(peer: Agent, need: Need) -> str:
    """The key under which the registry remembers the source that added a need. A trigger forgets it with the need."""
    return f"need-source {peer.id}\n{need.agent}\n{need.skill}"


def _owned_by_address(context: Context) -> dict[str, str]:
    """The names of our cards, by the identity of each address that `add` would find one from."""
    names: dict[str, str] = {}
    for name, stored in context.store.owned.states().items():
        state = OwnedState.from_json(stored)
        urls = card_addresses(name, state, context.config.listen)
        if app := state.publishing.app:
            endpoints = [e for card in cards_of(context.store, context.store.agents.get(name)) for e in card.endpoints]
            urls += [each.url for each in endpoints if not each.tenant and origin_of(each.url) == origin_of(app)]
        names |= dict.fromkeys(map(identity, urls), name)
    return names


def _agent_at(url: str, secrets: Secrets) -> tuple[str, frozenset[str] | None]:
    return identity(url), values_of(secrets) if secrets else None


def _own_name(entry: Entry) -> str:
    """The operator's title for it, as a name."""
    if not entry.keep_title:
        return ""
    try:
        return checked_name(entry.title)
    except CardwatchError:
        return slug(entry.title)


def _restated(known: Settings, entry: Entry) -> Settings:
    """A source with a place for only some settings leaves the others be. Credentials never follow it elsewhere."""
    origin = entry.address.origin
    if known.query_origin != origin:
        known = replace(known, query={})
    if "headers" not in entry.stated:
        return replace(known, **entry.stated)
    kept = known if known.origin == origin else replace(known, **UNSET.credentials)
    return checked(replace(kept, headers={**kept.headers, **entry.stated["headers"]}), origin, kept)


def _keep_nothing(settings: Settings, address: Address, secrets: Secrets) -> Settings:
    """Gives settings that compare as the real ones would, and writes no file."""
    query = {name: str(secret) for name, secret in {**settings.query, **secrets}.items() if secret}
    return replace(settings, query=query, query_origin=address.origin if query else "")


class Merge:
    """Only the operator's own file may change what is already there. A dry run writes nothing."""

    def __init__(self, context: Context, contents: Contents, *, dry: bool) -> None:
        self._store, self._peers, self._needs = context.store, Peers(context), Needs(context)
        self._contents = replace(contents, problems=[*contents.problems], incomplete={*contents.incomplete})
        self._dry, self._secrets = dry, AddressSecrets(context)
        self._taken: set[str] = set()
        self._from_this_source: dict[str, str] = {}  # the identity of each one's address, by name
        self._name_at: dict[object, str] = {}
        self._namer = Namer(self._taken.__contains__)
        self._sequence = -1
        self._counted: set[str] = set()
        self._marked: dict[int, Settings] = {}
        self._known_needs = {(need.agent, need.peer, need.skill): need for need in self._needs.all()}
        self._peer_with_cards = lru_cache(_BATCH_OF_NEEDS)(self._load_peer)
        self._owned_at = _owned_by_address(context)
        self._owned_names = set(self._store.owned.states())
        self.result = Imported(
            local_servers=contents.local_servers,
            other_kinds=contents.other_kinds,
            remarks=[*contents.remarks],
            problems=self._contents.problems,
        )

    def run(self, progress: Progress) -> Imported:
        entries = self._contents.entries
        size = _BATCH_WITH_SECRETS if any(entry.secrets for entry in entries) else _BATCH
        for start in range(0, len(entries), size):
            progress(start, len(entries))
            with self._secrets.keeping() as keep, nullcontext() if self._dry else self._peers.together():
                self._batch(entries[start : start + size], start, _keep_nothing if self._dry else keep)
        for start in range(0, len(self._contents.needs), _BATCH_OF_NEEDS):
            self._declare(self._contents.needs[start : start + _BATCH_OF_NEEDS])
        self._stop_muting()
        progress(len(entries), len(entries))
        return self.result

    def _catch_up(self) -> None:
        """Another process may be adding peers too."""
        for agent in self._store.agents.changed_since(self._sequence):
            self._taken.add(agent.name)
            if agent.kind == PEER:
                self._name_at.setdefault(_agent_at(agent.address, agent.settings.query), agent.name)
                if self._contents.source and agent.settings.imported_from == self._contents.source:
                    self._from_this_source[agent.name] = identity(agent.address)

    def _batch(self, entries: Sequence[Entry], start: int, keep: Keep) -> None:
        self._catch_up()
        new, now = [], self._store.now()
        for number, entry in enumerate(entries, start):
            place = _agent_at(entry.address.url, entry.secrets)
            known, ours = self._known_as(entry, place), self._owned_at.get(place[0])
            if ours and (known == ours or not (known or entry.name)):
                self._count(ours, self.result.unchanged)
                self.result.remarks.append(Note(f"{entry.place}: that is our own card '{ours}', and stays so"))
            elif known:
                with self._contents.trying(entry.place):
                    self._revisit(keep, entry, known)
            else:
                if ours:
                    self.result.remarks.append(Note(f"{entry.place}: it watches our own card '{ours}' from outside"))
                # Spread out, so that the peers already watched are still polled on time.
                due = now + number / _FIRST_POLLS_A_SECOND % entry.settings.interval
                settings = keep(self._mark(entry.settings), entry.address, entry.secrets)
                new.append((entry.address, self._new_name(entry, place), settings, due))
        if not self._dry:
            self._peers.enrol_many(new)
        self._sequence = self._store.agents.sequence()[0]

    def _mark(self, settings: Settings) -> Settings:
        """Most entries share their settings, and so share the marked copy."""
        if id(settings) not in self._marked:
            self._marked[id(settings)] = replace(settings, imported_from=self._contents.source)
        return self._marked[id(settings)]

    def _count(self, name: str, verdict: list[str]) -> None:
        if name not in self._counted:
            self._counted.add(name)
            verdict.append(name)

    @cached_property
    def _listed(self) -> set[str]:
        return {identity(entry.address.url) for entry in self._contents.entries}

    def _known_as(self, entry: Entry, place: tuple[str, object]) -> str:
        """A name from TOML may watch an address a second time. A row that keeps its title may change its address."""
        if entry.name:
            return entry.name if entry.name in self._taken else ""
        if place in self._name_at:
            return self._name_at[place]
        name = _own_name(entry)
        if self._contents.fetched or name in self._counted or name not in self._from_this_source:
            return ""
        was_at = self._from_this_source[name]
        return name if was_at == place[0] or was_at not in self._listed else ""

    def _new_name(self, entry: Entry, place: object) -> str:
        name = entry.name or _own_name(entry)
        if not name or name in self._taken:
            name = self._namer.make(entry.title, address_title(entry.address.url))
        self._taken.add(name)
        self._name_at.setdefault(place, name)
        self._count(name, self.result.added)
        self._note_commands(name, entry)
        return name

    def _note_commands(self, name: str, entry: Entry) -> None:
        if (settings := entry.settings).headers or settings.call_headers or settings.client_secret:
            receivers = ", ".join(dict.fromkeys(filter(None, (settings.oauth, settings.origin, settings.call_origin))))
            self.result.commands += [(name, command, receivers) for command in settings.commands]

    def _revisit(self, keep: Keep, entry: Entry, name: str) -> None:
        may_restate = entry.keep_title and name in self._from_this_source and not self._contents.fetched
        if name in self._counted or not (entry.name or may_restate):
            self._count(name, self.result.unchanged)
            return
        agent = self._store.agents.get(name, PEER)
        moved = identity(agent.address) != identity(entry.address.url)
        if moved and self._contents.fetched:
            raise CardwatchError(f"'{agent.name}' already names the peer at {shorten(agent.address)}, and was left so")
        known = agent.settings
        wanted = known if self._contents.fetched else self._wanted(keep, entry, known)
        if not moved and wanted == known:
            self._count(name, self.result.unchanged)
            return
        if not self._dry:
            self._peers.reconfigure(agent, entry.address, wanted)
        self._count(name, self.result.updated)
        differences = wanted.differences(known)
        keys = [row.key for row in PEER_SETTINGS if row.name in differences]
        self.result.differences[name] = [f"address {entry.address.url}", *keys] if moved else keys
        if moved or (wanted.access, wanted.call_origin, wanted.commands) != (
            known.access,
            known.call_origin,
            known.commands,
        ):
            self._note_commands(name, entry)

    def _wanted(self, keep: Keep, entry: Entry, known: Settings) -> Settings:
        secrets = entry.secrets
        if secrets and values_of(secrets) == values_of(known.query):
            secrets = known.query  # no new file for what is kept already
        settings = replace(entry.settings, imported_from=known.imported_from) if entry.name else _restated(known, entry)
        return keep(settings, entry.address, secrets)

    def _declare(self, needs: Sequence[tuple[str, Need]]) -> None:
        checked_needs: list[tuple[Agent, Need, bool]] = []
        for place, need in needs:
            known, fit = self._known_needs.get(key := (need.agent, need.peer, need.skill)), False
            if known == need:
                continue
            with self._contents.trying(place):
                if peer := self._checked_peer(need, replaces=bool(known)):
                    checked_needs.append((peer, need, not known))
                self._known_needs[key], fit = need, True
                self.result.declared.append(need)
            if not fit:
                self._contents.incomplete.add(need.peer)
        if checked_needs and not self._dry:
            self._save(checked_needs)

    def _checked_peer(self, need: Need, *, replaces: bool) -> Agent | None:
        """None for a peer that a dry run only would add."""
        if self._contents.fetched and (replaces or need.peer not in self._counted or need.peer in self._owned_names):
            raise CardwatchError("a file from a URL may only add needs, and only of its own peers")
        check_need(need)
        if self._dry and need.peer in self._counted and not self._store.agents.find(need.peer):
            return None
        peer, cards = self._peer_with_cards(need.peer)
        check_names(need, *cards)
        return peer

    def _load_peer(self, name: str) -> tuple[Agent, list[Card]]:
        peer = self._store.agents.get(name)
        return peer, cards_of(self._store, peer)

    def _save(self, needs: Sequence[tuple[Agent, Need, bool]]) -> None:
        """Each with its peer, and whether it is new."""
        with self._store.transaction():
            for peer, need, is_new in needs:
                self._store.needs.save(peer.id, need)
                if is_new:
                    self._store.database.set_setting(source_key(peer, need), self._contents.source)
        self._needs.update_alerts(*{peer.id: peer for peer, _, _ in needs}.values())

    def _stop_muting(self) -> None:
        """With a need left out, those of its peer are not complete, whatever the file says. It may be any peer's."""
        doubted = self._contents.incomplete
        if not doubted or self._dry or self._contents.fetched:
            return
        if not all(self._store.agents.find(name) for name in doubted):
            doubted = doubted | {entry.name for entry in self._contents.entries if entry.settings.needs_complete}
        for agent in filter(None, map(self._store.agents.find, sorted(doubted))):
            if agent.kind == PEER and agent.settings.needs_complete:
                self._peers.change(agent.name, {"needs_complete": False})
                self.result.remarks.append(Note(f"{agent.name}: needs_complete is off, because a need was left out"))
