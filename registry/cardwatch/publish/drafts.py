"""Drafts: the operator's file, or the previous contract, held up against what is published."""

import hashlib
import os
from contextlib import suppress
from functools import lru_cache

from cardwatch.cards.model import Card, Dialect
from cardwatch.cards.reader import read_card
from cardwatch.cards.references import FOLDER_URL, card_references
from cardwatch.changes.compare import compare_content, ranked
from cardwatch.changes.needs import Need
from cardwatch.changes.proofs import Prover
from cardwatch.changes.rules import Level
from cardwatch.errors import AgentCardError, CardwatchError, StoreError
from cardwatch.files import read_file
from cardwatch.net.addresses import CARD_PATH, card_url
from cardwatch.publish.gate import (
    UNSIGNABLE_DIALECT,
    Draft,
    contract_digest,
    lint_contract,
    major_path,
    read_contract,
    read_source,
)
from cardwatch.publish.publisher import ENGINE, Publisher
from cardwatch.publish.state import OwnedState
from cardwatch.store.agents import Agent, one_line

UNREADABLE = "unreadable"


@lru_cache(maxsize=256)
def _refers_to_files(body: bytes) -> bool:
    """Remembered, since the engine rereads every file every few seconds."""
    return any(url.startswith(FOLDER_URL) for url in card_references(read_card(body), FOLDER_URL))


def source_digest(source: str) -> str:
    """Differs whenever a draft of this file would."""
    try:
        if os.path.isfile(source) and not _refers_to_files(body := read_file(source)):
            return hashlib.sha256(body).hexdigest()
        return contract_digest(read_source(source))
    except CardwatchError as error:
        return str(error)


def _signing_faults(card: Card) -> list[str]:
    from cardwatch.trust.sign import sign

    try:
        sign(card.document, (), for_sdk=False)
    except AgentCardError as error:
        return [str(error)]
    return [UNSIGNABLE_DIALECT] if card.dialect == Dialect.PEER_CARD else []


def _needs(publisher: Publisher, agent: Agent, state: OwnedState) -> list[Need]:
    return publisher.store.needs.of_owned(agent.id, card_url(state.publishing.url), f"/{agent.name}{CARD_PATH}")


def draft_from_file(publisher: Publisher, prover: Prover, name: str) -> Draft:
    agent, state = publisher.load(name)
    contract, came_signed = read_contract(state.publishing)
    published = publisher.contract(agent, state.contracts[-1])
    faults, warnings = lint_contract(contract, state.publishing.url)
    if came_signed and not state.keys and not state.drop_foreign_signature:
        faults.append(f"the file is now signed by a key that cardwatch lacks; run `cardwatch keys new {name}`")
    if state.keys:
        faults += _signing_faults(contract.card)
    known = lint_contract(published, state.publishing.url)[1] if warnings else []
    changes, needs = compare_content(published, contract, prover), _needs(publisher, agent, state)
    if old := state.old_majors.get(major_path(contract.card)):  # the draft would replace that one too
        against_old = compare_content(publisher.contract(agent, old.revision), contract, prover)
        changes = ranked(changes + [each for each in against_old if each.level.at_least(Level.REVIEW)])
    new = [each for each in warnings if each not in known]
    return Draft(name, contract, published, state.contracts[-1], changes, faults, warnings, needs, new_warnings=new)


def draft_of_rollback(publisher: Publisher, prover: Prover, name: str) -> Draft:
    agent, state = publisher.load(name)
    if len(state.contracts) < 2:
        raise CardwatchError(f"{name} has no earlier contract to go back to")
    earlier, published = (publisher.contract(agent, revision) for revision in state.contracts[-2:])
    changes = compare_content(published, earlier, prover)
    needs = _needs(publisher, agent, state)
    in_file = published  # what a file that cannot be read just now is likeliest to hold
    with suppress(CardwatchError):
        in_file, _ = read_contract(state.publishing)
    before, latest = state.contracts[-2:]
    faults = _signing_faults(earlier.card) if state.keys else []
    held = contract_digest(in_file)
    return Draft(name, earlier, published, latest, changes, faults, needs=needs, rollback_to=before, holds_back=held)


def _why_it_waits(draft: Draft) -> str:
    if refusal := draft.refusal(confirmed=True):
        return refusal
    warned = [f"{each.path}: {each.message}" for each in draft.new_warnings if each.severity != "note"]
    return "; ".join([draft.changes[0].summary if draft.changes else "only the order changed", *warned[:1]])


def follow_source(publisher: Publisher, prover: Prover, name: str) -> None:
    """Note how the file now differs, and publish it if the operator opted in and it is compatible."""
    try:
        draft = draft_from_file(publisher, prover, name)
        level, summary = (draft.level or "cosmetic", _why_it_waits(draft)) if draft.differs else ("", "")
        if draft.differs and draft.compatible:
            with publisher.store.transaction():
                state = publisher.load(name)[1]
                if state.publishing.auto_publish and contract_digest(draft.contract) != state.held_source:
                    publisher.publish(draft, reason="the file changed", who=ENGINE)
                    return
    except StoreError:
        raise
    except CardwatchError as error:  # half-written or deleted: what is served stays as it is
        level, summary = UNREADABLE, str(error)
    state = publisher.load(name)[1]
    if (level, one_line(summary, 500)) != (state.draft_level, state.draft):
        with publisher.noting(name) as editing:
            editing.state.draft_level, editing.state.draft = level, one_line(summary, 500)
