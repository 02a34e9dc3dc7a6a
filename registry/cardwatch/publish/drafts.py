"""Drafts: the operator's file, or the previous contract, held up against what is published."""

from cardwatch.changes.compare import compare_content
from cardwatch.changes.needs import Need
from cardwatch.changes.proofs import Prover
from cardwatch.errors import CardwatchError, StoreError
from cardwatch.net.addresses import CARD_PATH, card_url
from cardwatch.publish.gate import Draft, lint_contract, read_contract
from cardwatch.publish.publisher import ENGINE, Publisher, source_digest
from cardwatch.publish.state import OwnedState
from cardwatch.store.agents import Agent, one_line

FOREIGN_SIGNATURE = (
    "the card is signed by a key that cardwatch lacks, and any change would break that signature; "
    "give --key FILE or --new-key to sign it, or --unsigned to publish it without"
)
UNREADABLE = "unreadable"


def _needs(publisher: Publisher, agent: Agent, state: OwnedState) -> list[Need]:
    return publisher.store.needs.of_owned(agent.id, card_url(state.publishing.url), f"/{agent.name}{CARD_PATH}")


def draft_from_file(publisher: Publisher, prover: Prover, name: str) -> Draft:
    agent, state = publisher.load(name)
    contract, came_signed = read_contract(state.publishing)
    published = publisher.contract(agent, state.contracts[-1])
    faults, warnings = lint_contract(contract, state.publishing.url)
    if came_signed and not state.keys and not state.drop_foreign_signature:
        faults.append(f"the file is now signed by a key that cardwatch lacks; run `cardwatch keys new {name}`")
    changes = compare_content(published, contract, prover)
    needs = _needs(publisher, agent, state)
    return Draft(name, contract, published, state.contracts[-1], changes, faults, warnings, needs)


def draft_of_rollback(publisher: Publisher, prover: Prover, name: str) -> Draft:
    agent, state = publisher.load(name)
    if len(state.contracts) < 2:
        raise CardwatchError(f"{name} has no earlier contract to go back to")
    earlier, published = (publisher.contract(agent, revision) for revision in state.contracts[-2:])
    changes = compare_content(published, earlier, prover)
    needs = _needs(publisher, agent, state)
    return Draft(name, earlier, published, state.contracts[-1], changes, needs=needs, rollback_to=state.contracts[-2])


def follow_source(publisher: Publisher, prover: Prover, name: str) -> None:
    """Note how the file now differs, and publish it if the operator opted in and it is compatible."""
    _, state = publisher.load(name)
    try:
        draft = draft_from_file(publisher, prover, name)
        level, summary = "", ""
        if draft.differs:
            if state.publishing.auto_publish and draft.compatible and source_digest(state) != state.held_source:
                publisher.publish(draft, reason="the file changed", who=ENGINE)
                return
            level = draft.level or "cosmetic"
            summary = draft.refusal(confirmed=True) or (
                draft.changes[0].summary if draft.changes else "only the order changed"
            )
    except StoreError:
        raise
    except CardwatchError as error:  # half-written or deleted: what is served stays as it is
        level, summary = UNREADABLE, str(error)
    if (level, one_line(summary, 500)) != (state.draft_level, state.draft):
        with publisher.noting(name) as editing:
            editing.state.draft_level, editing.state.draft = level, one_line(summary, 500)
