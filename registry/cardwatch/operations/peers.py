"""Adding, editing, polling and removing peers."""

import contextlib
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from cardwatch.cards.lint import lint_card
from cardwatch.cards.urls import host_of
from cardwatch.changes.extended import login_offer
from cardwatch.changes.snapshot import CARD_SOURCE, Snapshot
from cardwatch.errors import CardwatchError, Give, Note
from cardwatch.net.access import Access
from cardwatch.net.addresses import Address, parse_address
from cardwatch.net.query_secrets import Literal
from cardwatch.operations.address_secrets import AddressSecrets, Secrets, split_address, values_of
from cardwatch.operations.context import Operations
from cardwatch.operations.credential_origin import origin_after
from cardwatch.operations.names import checked_name, free_name
from cardwatch.publish.addresses import owned_at
from cardwatch.settings.fields import Changes
from cardwatch.store.agents import PEER, Agent
from cardwatch.store.alerts import UNDONE
from cardwatch.store.secret_files import follow_home
from cardwatch.store.settings import Settings, checked
from cardwatch.system.users import operator
from cardwatch.watch.alert_writer import AlertWriter, remove_agent
from cardwatch.watch.outages import CERTIFICATE_EXPIRING, CREDENTIAL_FAILED, Outages
from cardwatch.watch.reassess import reassess
from cardwatch.watch.reconcile import run_timers
from cardwatch.watch.recorder import record

if TYPE_CHECKING:
    from cardwatch.net.discovery import Found
    from cardwatch.net.fetch import Fetcher
    from cardwatch.watch.poller import Poller
    from cardwatch.watch.sweep import Progress

_MOST_ENDPOINT_NOTES = 5
_ENDED_BY_A_PAUSE = ("peer-down", "endpoint-down", CREDENTIAL_FAILED, CERTIFICATE_EXPIRING)  # no poll would end them


@dataclass(frozen=True)
class Added:
    agent: Agent
    url: str
    remarks: list[str]
    offer: Note | None = None  # of a login, for calls or an extended card


@dataclass
class _FollowUp:
    """What edits leave to be done once, however many peers they touch."""

    review_incident: bool = False
    references: list[str] = field(default_factory=list)  # to secrets that may no longer be used


def _stored_form(address: Address) -> str:
    """Of an e-mail address, only the domain is kept."""
    return address.domain or address.url


def _known_url(address: Address) -> str:
    """Empty where the card has yet to be looked for."""
    return address.url if address.names_a_file else ""


def _ensure_unwatched(there: Iterable[Agent | None], access: Access) -> None:
    """Other secrets in the address make it another agent."""
    for known in filter(None, there):
        if values_of(known.settings.query) == values_of(dict(access.query)):
            raise CardwatchError(
                f"that address is already watched as '{known.name}'", Give("name", purpose="to watch it twice")
            )


def _secret_notes(secrets: Secrets, settings: Settings) -> list[str]:
    return [
        f"{name} is left out of the address and kept in {settings.query[name].removeprefix('file:')}"
        for name, secret in secrets.items()
        if isinstance(secret, Literal)
    ]


def _endpoint_notes(found: "Found", settings: Settings) -> list[str]:
    """What will keep callers, or a probe, from reaching the agent."""
    from cardwatch.net.endpoints import contacts_of

    card, url = found.card, found.reply.url
    paths = {each.path for each in card.endpoints}
    notes = [
        each.message
        for each in lint_card(card, url)
        if each.path in paths and each.rule.endswith(("-endpoint", "-address")) and each.severity != "note"
    ]
    if settings.probe and found.source == CARD_SOURCE and not contacts_of(Snapshot(card, b"", url)):
        notes.append("it cannot be probed, since its card names no JSON-RPC or REST endpoint")
    return notes[:_MOST_ENDPOINT_NOTES]


def _offer(found: "Found", settings: Settings) -> Note | None:
    from cardwatch.net.endpoints import contacts_of

    contacts = contacts_of(Snapshot(found.card, b"", found.reply.url))
    return None if any(settings.has_credentials(each.origin) for each in contacts) else login_offer(found.card)


class Peers(Operations):
    _follow_up: _FollowUp | None = None  # set only by the thread that holds the write lock

    @contextlib.contextmanager
    def together(self) -> Iterator[_FollowUp]:
        """One transaction for changes to many peers. It nests."""
        with self._store.transaction():
            if self._follow_up:
                yield self._follow_up
                return
            follow_up = self._follow_up = _FollowUp()
            try:
                yield follow_up
            finally:
                self._follow_up = None
            if follow_up.review_incident:
                self._review_incident()
            self._store.database.after_commit(lambda: AddressSecrets(self._context).release(follow_up.references))

    def default_settings(self) -> Settings:
        return Settings(interval=self._context.config.interval)

    def in_effect(self, settings: Settings) -> Settings:
        """With what they leave to config.toml filled in."""
        return replace(settings, probe=self._context.config.probe) if settings.probe is None else settings

    def _poller(self, fetcher: "Fetcher") -> "Poller":
        from cardwatch.watch.poller import Poller

        config = self._context.config
        return Poller(self._store, fetcher, self._context.prover, config.policy, probe=config.probe)

    def enrol(self, address: Address, name: str, settings: Settings, *, due: float) -> int:
        """Store a peer as `pending`, without fetching. The settings must have been checked."""
        with self._store.transaction():
            self._store.agents.ensure_unused(checked_name(name))
            self.enrol_many([(address, name, settings, due)])
            return self._store.agents.get(name).id

    def enrol_many(self, peers: Sequence[tuple[Address, str, Settings, float]]) -> None:
        """Each with an unused name and the time of its first poll."""
        shared = {id(settings): settings for _, _, settings, _ in peers}
        stored = {key: settings.dump() for key, settings in shared.items()}
        rows = [
            (
                name,
                _stored_form(address),
                stored[id(settings)],
                settings.interval,
                None if settings.paused else due,
                _known_url(address),
                int(settings.limit),
            )
            for address, name, settings, due in peers
        ]
        store = self._store
        with store.transaction():
            store.events.append_added(store.agents.add_peers(rows), store.now(), operator())

    def _ensure_unknown(self, card_url: str, access: Access) -> None:
        """Many addresses lead to one card, and each peer at it would raise every alert again."""
        store = self._store
        if ours := owned_at(store, card_url, self._context.config.listen):
            raise CardwatchError(
                f"that is our own card '{ours}'", Give("name", purpose="to watch it from outside as well")
            )
        _ensure_unwatched(map(store.agents.by_id, store.owned.peers_polled_at(card_url)), access)

    def add(self, address: str, name: str = "", settings: Settings | None = None) -> Added:
        """Find the card and watch it. Nothing is stored if none is found."""
        from cardwatch.net.discovery import discover, remarks

        store, (where, secrets) = self._store, split_address(address)
        store.database.ensure_writable()
        settings = checked(settings or self.default_settings(), where.origin)
        if name:
            store.agents.ensure_unused(checked_name(name))
        access = settings.access.with_query(where.origin, secrets)
        if not name:
            _ensure_unwatched([store.agents.at_address(_stored_form(where))], access)

        async def find_and_store(fetcher: "Fetcher") -> Added:
            poller = self._poller(fetcher)
            async with poller.sources:
                found = await discover(fetcher, where, access, mcp=poller.sources.mcp)
                if not name:
                    self._ensure_unknown(found.url, access)
                with AddressSecrets(self._context).keeping() as keep, store.transaction():
                    kept = keep(settings, where, secrets)
                    chosen = name or free_name(store, found.card.name, host_of(where.url))
                    id_ = self.enrol(where, chosen, kept, due=self._context.now() + settings.interval)
                outcome = await poller.poll(store.polls.targets([id_])[0], time.monotonic(), found)
            record(store, self._context.config.policy, [outcome])
            notes = [*remarks(found), *_secret_notes(secrets, kept), *filter(None, [where.remark])]
            notes += map(found.reply.credentials.mask, _endpoint_notes(found, kept))
            return Added(store.agents.get(chosen), found.url, notes, _offer(found, kept))

        return self._context.online(find_and_store)

    def edit(
        self, name: str, *, address: str = "", settings: Settings | None = None, repeated: Collection[str] = ()
    ) -> Agent:
        """History is kept. Unchanged credentials stay with their origin, unless they are named as `repeated`.

        The secrets of the old address stay as long as the new one has the same origin and none of its own.
        """
        store = self._store
        with AddressSecrets(self._context).keeping() as keep, self.together():
            agent = store.agents.get(name, PEER)
            where, secrets = split_address(address) if address else (parse_address(agent.address), {})
            old, new = agent.settings, settings or agent.settings
            if new.query == old.query and (secrets or where.origin != old.query_origin):
                new = replace(new, query={})
            moved = _stored_form(where) != agent.address
            origin = origin_after(old, new, where.origin, repeated)
            # An address that the operator gives is theirs, wherever the old one came from.
            new = checked(replace(new, within="" if moved else new.within), origin, old)
            self.reconfigure(agent, where, keep(new, where, secrets), look_again=bool(address and where.domain))
        return store.agents.get(name)

    def change(self, name: str, changes: Changes, *, address: str = "") -> Agent:
        """Change only these settings. A credential that is given, even the same one again, goes to the address."""
        with self.together():
            settings = replace(self._store.agents.get(name, PEER).settings, **changes)
            return self.edit(name, address=address, settings=settings, repeated=changes)

    def change_many(
        self, names: Sequence[str], changes: Changes, *, label: Sequence[str] = (), unlabel: Sequence[str] = ()
    ) -> None:
        """Change all of these peers or none. Each keeps its other labels."""
        with self.together():
            for name in names:
                labels = (*self._store.agents.get(name, PEER).settings.labels, *label)
                self.change(name, {"labels": tuple(each for each in labels if each not in unlabel), **changes})

    def reconfigure(self, agent: Agent, where: Address, new: Settings, *, look_again: bool = False) -> None:
        """Store an address and checked settings as they are given."""
        store, old = self._store, agent.settings
        look_again = look_again or _stored_form(where) != agent.address or new.within != old.within
        with self.together() as follow_up:
            follow_up.references += set(old.query.values()) - set(new.query.values())
            store.agents.update(agent.id, address=_stored_form(where), settings=new.dump())
            store.polls.move_on(agent.id)
            # With no digest the next poll assesses the card afresh, under the new settings.
            store.polls.update(
                agent.id, interval=new.interval, due=None if new.paused else self._context.now(), digest=""
            )
            if look_again or new.access != old.access:
                store.polls.update(agent.id, etag="", modified="")
            if look_again:
                store.polls.update(
                    agent.id, url=_known_url(where), source=CARD_SOURCE, first_choice="", url_limit=int(new.limit)
                )
            self._reconsider_alerts(store.agents.get(agent.name), follow_up)
            if new.policy != old.policy:
                context = self._context
                store.database.after_commit(lambda: reassess(store, context.prover, context.config.policy, agent.id))

    def _reconsider_alerts(self, agent: Agent, follow_up: _FollowUp) -> None:
        writer = AlertWriter(self._store, agent, self._context.now())
        if agent.settings.paused:  # or it would count among those that fail together
            self._store.polls.update(agent.id, failing_since=None, probe_failures=0)
        for alert in writer.open_alerts():
            if agent.settings.paused and alert.change.rule in _ENDED_BY_A_PAUSE:
                writer.close(alert, UNDONE, "the peer was paused")
                follow_up.review_incident = True
            elif agent.settings.probe is False and alert.change.rule == "endpoint-down":
                writer.close(alert, UNDONE, "its probe was turned off")
                follow_up.review_incident = True
            else:
                writer.update_affected(alert)
        writer.finish()

    def _review_incident(self) -> None:
        Outages(self._store, self._context.config.policy, self._context.now()).members_left()

    def pause(self, names: Sequence[str], *, paused: bool = True) -> None:
        self.change_many(names, {"paused": paused})

    def remove(self, names: Sequence[str]) -> None:
        """Forget these peers, with their history, alerts and needs."""
        with self.together() as follow_up:
            for agent in [self._store.agents.get(name, PEER) for name in names]:
                remove_agent(self._store, agent)
                follow_up.references += agent.settings.query.values()
            follow_up.review_incident = True

    def poll(self, names: Sequence[str] = (), progress: "Progress | None" = None) -> None:
        """Poll these peers now, due or not; by default every peer that is not paused."""
        from cardwatch.watch.sweep import sweep

        store = self._store
        store.database.ensure_writable()
        follow_home(store, self._context.home.keys)
        ids = [store.agents.get(name, PEER).id for name in names]
        targets = store.polls.targets(ids) if names else store.polls.unpaused_targets()
        policy = self._context.config.policy
        self._context.online(lambda fetcher: sweep(store, self._poller(fetcher), policy, targets, progress))
        run_timers(store, self._context.now())
        store.events.prune(self._context.now() - self._context.config.keep_events)
