"""Declaring what our agents rely on, and seeing how that stands."""

from dataclasses import replace
from functools import cached_property

from cardwatch.cards.model import Card
from cardwatch.cards.versions import parse_version
from cardwatch.changes.need_problems import lacks_skill, problems_of, successor_of
from cardwatch.changes.needs import DECLARED, Need, SampleCheck
from cardwatch.errors import CardwatchError, Give, See
from cardwatch.operations.agents import Agents
from cardwatch.operations.context import Operations
from cardwatch.operations.need_states import NeedState, NeedStates, Unwatched, problem_of
from cardwatch.store import Store
from cardwatch.store.agents import PEER, Agent
from cardwatch.text import listing, nearest
from cardwatch.watch.alert_writer import AlertWriter
from cardwatch.watch.reassess import reassess


def check_need(need: Need) -> None:
    """Refuse a need that is malformed, whatever its peer's card says."""
    if not need.agent.strip() or not need.agent.isprintable():
        raise CardwatchError("a need names the agent of ours that has it")
    if need.version and not parse_version(need.version.removeprefix(">=")):
        raise CardwatchError(f"'{need.version}' is not a version to need; write it like 2, 2.1 or >=2.1.0")
    if need.samples and not need.skill:
        raise CardwatchError("a sample is a request to one skill", Give("skill", purpose="to name it"))


def cards_of(store: Store, peer: Agent) -> list[Card]:
    """Its current card, and then its baseline if that differs. A pending peer has none."""
    revisions = (store.revisions.load(peer.id, each or 0) for each in dict.fromkeys((peer.revision, peer.baseline)))
    return [each.card for each in revisions if each]


def check_names(need: Need, *cards: Card) -> None:
    """Refuse a skill or a capability that none of the peer's cards knows, since a mistyped one would never be hit."""
    if not cards:
        return
    known = {skill for card in cards for skill in (*card.skills_by_id, *card.availability.withdrawn)}
    if need.skill and need.skill not in known:
        raise CardwatchError(
            f"{need.peer} has no skill '{need.skill}'{nearest(need.skill, known)}; "
            f"it has {listing(sorted(known)) or 'none'}"
        )
    offered = {name for card in cards for name in (*card.capabilities, *(each.uri for each in card.extensions))}
    for capability in need.capabilities:
        if capability not in offered and ":" not in capability:
            raise CardwatchError(
                f"'{capability}' is neither a capability nor an extension URI{nearest(capability, offered)}"
            )


def _merged(moved: Need, there: Need | None) -> Need:
    """A need that is moved onto one of the same agent loses nothing to it."""
    if there is None:
        return moved
    return replace(
        there,
        scopes=tuple(dict.fromkeys(there.scopes + moved.scopes)),
        version=there.version or moved.version,
        binding=there.binding or moved.binding,
        capabilities=tuple(dict.fromkeys(there.capabilities + moved.capabilities)),
        samples=(*there.samples, *(each for each in moved.samples if each not in there.samples)),
    )


class Needs(Operations):
    @cached_property
    def _states(self) -> NeedStates:
        return NeedStates(self._store)

    def states(self) -> list[NeedState]:
        """Every need, declared or seen, with what is wrong with it."""
        return self._states.read(Agents(self._context).all())

    def unwatched(self) -> list[Unwatched]:
        """The endpoints that our agents call, and that no card in the registry names."""
        return self._states.unwatched()

    def reports(self) -> int:
        """Goes up with each report of a guard."""
        return self._store.needs.usage.serial()

    def all(self) -> list[Need]:
        """The declared needs."""
        return self._store.needs.all()

    def of(self, peer: str) -> list[Need]:
        """Declared and seen, each with its `problem`."""
        found = self._store.agents.get(peer)
        needs = self._store.needs.of_peer(found.id)
        current = self._store.revisions.load(found.id, found.revision or 0) if needs else None
        if current is None:
            return needs
        return [replace(need, problem=problem_of(self._store, found, current.card, need)[0]) for need in needs]

    def declare(self, need: Need) -> list[str]:
        """Store a need, in place of any of the same agent, peer and skill. Returns what does not hold today."""
        check_need(need)
        peer = self._store.agents.get(need.peer)
        check_names(need, *cards_of(self._store, peer))
        unmet = self._unmet(peer, need)
        self._store.needs.save(peer.id, need)
        self.update_alerts(peer)
        return unmet

    def drop(self, agent: str, peer: str, skill: str = "") -> None:
        """Remove a declared need, or else forget a seen one until it is seen again."""
        found, needs = self._store.agents.get(peer), self._store.needs
        if not (needs.remove(found.id, agent, skill) or needs.usage.forget(agent, found.id, skill)):
            raise CardwatchError(f"{agent} has no such need of {peer}", See("needs"))
        self.update_alerts(found)

    def forget_calls(self, agent: str, endpoint: str) -> None:
        """Take an endpoint that is not watched off the list, until it is called again."""
        self._store.needs.usage.forget_endpoint(agent, endpoint)

    def move(self, peer: str, skill: str, to: str = "") -> tuple[str, list[str]]:
        """Move every need of a skill to another, by default the one that it was renamed to.

        Returns that skill, and our agents whose needs moved. Seen needs are forgotten, since calls will show the truth.
        """
        store, found = self._store, self._store.agents.get(peer)
        to = self._destination(found, skill, to)
        with store.transaction():
            needs = store.needs.of_peer(found.id)
            declared = {(need.agent, need.skill): need for need in needs if need.source == DECLARED}
            agents = [need.agent for need in needs if need.skill == skill]
            if not agents:
                known = {need.skill for need in needs}
                raise CardwatchError(f"nobody needs '{skill}' of {peer}{nearest(skill, known)}", See("needs"))
            for agent in agents:
                store.needs.usage.forget(agent, found.id, skill)
                if need := declared.get((agent, skill)):
                    store.needs.remove(found.id, agent, skill)
                    store.needs.save(found.id, _merged(replace(need, skill=to), declared.get((agent, to))))
        self.update_alerts(found)
        return to, agents

    def _destination(self, peer: Agent, skill: str, to: str) -> str:
        current = self._store.revisions.load(peer.id, peer.revision or 0)
        if current is None:
            raise CardwatchError(f"{peer.name} has no card yet, so it has no skill to move needs to")
        card, renames = current.card, self._store.needs.renames(peer.id)
        suggested = successor_of(skill, card, renames)
        if not to and (skill not in renames or not suggested or skill in card.skills_by_id):
            example = suggested if suggested not in ("", skill) else "ID"
            raise CardwatchError(f"no rename of '{skill}' is known", Give("to", example, "to name the new skill"))
        to = to or suggested
        if lacks_skill(Need("", peer.name, to), card):
            raise CardwatchError(f"{peer.name} has no skill '{to}'{nearest(to, card.skills_by_id)}")
        return to

    def _unmet(self, peer: Agent, need: Need) -> list[str]:
        current = self._store.revisions.load(peer.id, peer.revision or 0)
        if current is None:
            return []
        unmet = problems_of(replace(need, skill=""), current.card)
        if need.skill and need.skill not in current.card.skills_by_id:
            return [*unmet, f"{peer.name} does not serve {need.skill} today"]
        causes = SampleCheck([need], current, self._context.prover).causes(need)
        return unmet + [f"sample {n} does not fit today: {cause}" for n, cause in enumerate(causes, 1) if cause]

    def _failing_samples(self, peer: Agent) -> dict[int, object]:
        """By the id of each open alert."""
        store = self._store
        alerts = store.alerts.open_for(peer.id)
        current = store.revisions.load(peer.id, peer.revision or 0) if alerts else None
        samples = SampleCheck(store.needs.of_peer(peer.id), current, self._context.prover) if current else None
        return {alert.id: samples.failing(alert.change) for alert in alerts if samples}

    def update_alerts(self, *peers: Agent) -> None:
        """Bring the open alerts of these peers up to date with their needs."""
        store = self._store
        # Samples are tried first: a proof may be slow, and must not hold the write lock.
        failing = {id_: samples for peer in peers for id_, samples in self._failing_samples(peer).items()}
        with store.transaction():
            for peer in peers:
                writer = AlertWriter(store, peer, store.now())
                for alert in writer.open_alerts():
                    if alert.id in failing:
                        alert.notes["failing_samples"] = failing[alert.id]
                    writer.update_affected(alert)
                writer.finish()
                store.polls.move_on(peer.id)
        for peer in peers:  # a needed version or skill may call for an alert of its own
            if peer.kind == PEER and store.alerts.open_for(peer.id):
                reassess(store, self._context.prover, self._context.config.policy, peer.id)
