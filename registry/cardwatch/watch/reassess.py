"""Assessing a peer's stored card again, so that an edit counts without a poll. A paused or down peer has none."""

from cardwatch.changes.policy import Policy
from cardwatch.proofs.interface import Prover
from cardwatch.store import Store
from cardwatch.watch.alert_writer import AlertWriter
from cardwatch.watch.assess import Assessor
from cardwatch.watch.reconcile import reconcile


def reassess(store: Store, prover: Prover, policy: Policy, peer_id: int) -> None:
    """Call this outside a transaction. Only alerts change: the baseline and the keys wait for the next card."""
    targets, agent = store.polls.targets([peer_id]), store.agents.by_id(peer_id)
    if not (targets and agent and agent.revision and (agent.alert_count or agent.approved != agent.revision)):
        return
    current = store.revisions.load(agent.id, agent.revision)
    if current is None or not targets[0].assessed_under:  # after an upgrade, the first poll does it without messages
        return
    assessment = Assessor(store, prover, policy, agent, current).of_poll(store.agents.memory(agent.id).pins.listed)
    with store.transaction():
        if store.polls.move_on(agent.id, targets[0].generation):
            now = store.now()
            writer = AlertWriter(store, agent, now)
            reconcile(writer, assessment, agent.revision, agent.settings.interval, now, writer.resolve)
            writer.finish()
        store.polls.update(agent.id, unfinished=1)  # the next poll assesses its card, even if that is unchanged
