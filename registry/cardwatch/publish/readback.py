"""What a read-back found, and what that means for a card's state and alerts."""

from collections.abc import Iterator
from dataclasses import dataclass

from cardwatch.changes.change import change
from cardwatch.errors import CardwatchError, Do, Note, Step
from cardwatch.net.addresses import CARD_PATH, KEYS_PATH
from cardwatch.publish.publisher import Editing, Publisher
from cardwatch.publish.render import public_card_url
from cardwatch.publish.state import OwnedState
from cardwatch.publish.webroot import WebRoot
from cardwatch.store.agents import one_line
from cardwatch.text import listing
from cardwatch.trust.key_faults import key_fault

LIVE, WAITING, UNCONFIRMED, NOT_SERVED = "live", "waiting", "unconfirmed", "not served"
MISSES_UNTIL_ALERT = 3
_DIFFERS = "public-card-differs"


@dataclass(frozen=True)
class Sighting:
    """What the public address served: the digest of a card, or why there was none."""

    digest: str = ""
    problem: str = ""
    steps: tuple[Step, ...] = ()
    absent: bool = False
    keyless: bool = False  # it is signed, but peers would find no key set
    ours: bool = False  # it came from us, and is not just a copy of the contract
    app_path: str = ""  # set if `Published` is there, and has no card to serve at that path yet


@dataclass(frozen=True)
class Confirmation:
    name: str
    state: str
    detail: str
    steps: tuple[Step, ...] = ()

    @property
    def note(self) -> Note:
        return Note(self.detail, self.steps)


def _at_public_address(state: OwnedState, sighting: Sighting) -> tuple[str, Note]:
    url = public_card_url(state)
    if sighting.problem:
        live = NOT_SERVED if sighting.absent else UNCONFIRMED
        return live, Note(f"{url}: {sighting.problem}", sighting.steps)
    if sighting.app_path:
        return WAITING, Note(f"`Published` at {url} has not been given this card yet; check the URL that it follows")
    if not (sighting.ours or state.publishing.to):
        cause = f"{url} serves a card that cardwatch cannot change, so no degrade will show there"
        return NOT_SERVED, Note(
            f"{cause}; wrap the agent in `Published`, or route that address to the engine or a web root"
        )
    if sighting.digest not in state.recent_digests:
        return WAITING, Note(f"{url} serves a card that we did not publish")
    if sighting.digest != state.recent_digests[-1]:
        return WAITING, Note(f"{url} serves an earlier card of ours")
    return LIVE, Note(f"{url}; peers cannot verify it until {KEYS_PATH} serves its key" if sighting.keyless else url)


def _verdict(name: str, state: OwnedState, engine: str, sighting: Sighting | None) -> tuple[str, Note]:
    root = state.publishing.to
    if state.unsigned:
        return NOT_SERVED, Note(state.unsigned, (Do("keys rotate", name, "revoke"),))
    if state.unwritten:
        return NOT_SERVED, Note(state.live_detail + (f"; the engine at {engine} has it" if engine else ""))
    if sighting and (engine or root or (sighting.digest == state.recent_digests[-1] and not sighting.app_path)):
        return _at_public_address(state, sighting)
    if engine:
        return LIVE, Note(f"http://{engine}/{name}{CARD_PATH}")
    if root:
        return UNCONFIRMED, Note(f"written to {root}", (Do("configure", name, "url", "to have it read back"),))
    return NOT_SERVED, Note(
        "no engine is serving it", (Do("run"), Do("configure", name, "to", "to write it to a folder"))
    )


def _key_problems(publisher: Publisher, name: str, state: OwnedState) -> Iterator[Note]:
    secrets = {key.kid: publisher.keyring.secret(name, key) for key in state.keys}
    if lost := [kid for kid, secret in secrets.items() if not secret]:
        effect = "the others sign alone" if len(lost) < len(state.keys) else "not even a degrade can be published"
        yield Note(f"the key {listing(lost)} cannot be read, so {effect}")
    if state.keys and (fault := key_fault(secrets[state.keys[0].kid] or {}, publisher.store.now())):
        yield Note(f"peers refuse its key, which {fault}", (Do("keys rotate", name),))


def _misses(state: OwnedState, sighting: Sighting | None, *, counts: bool) -> int | None:
    """How many read-backs in a row have missed the card, with this one; None if this one did not."""
    if sighting is None or sighting.digest == state.recent_digests[-1]:
        return None
    # A cache explains an earlier card or a gap for a while. Nothing explains a stranger's card where ours was.
    if sighting.digest not in ("", *state.recent_digests) and (counts or state.live == LIVE):
        return MISSES_UNTIL_ALERT
    return min(state.misses + 1, MISSES_UNTIL_ALERT) if counts else state.misses


def _overwritten(publisher: Publisher, name: str, state: OwnedState) -> Note | None:
    root = WebRoot(state.publishing.to)
    if state.written and not state.unwritten and (file := root.overwritten(publisher.store.owned.served(name))):
        return Note(f"something else overwrote {file}", (Do("configure", name, purpose="to write it again"),))
    return None


def _save(publisher: Publisher, editing: Editing, found: Confirmation, engine: str, misses: int | None) -> None:
    state = editing.state
    state.live, state.engine, state.misses = found.state, engine or state.engine, misses or 0
    if not state.unwritten:
        state.live_detail, state.live_steps = found.detail, found.steps
    if misses is None:
        publisher.mirror(editing, _DIFFERS, None)
    elif misses == MISSES_UNTIL_ALERT and not state.unwritten:
        summary = f"the public card is not the published one: {found.detail}"
        publisher.mirror(editing, _DIFFERS, change(_DIFFERS, "", summary))


def note_app_path(publisher: Publisher, name: str, path: str) -> None:
    """A proxy may have rewritten the public address, and `Published` has to serve the card where the app sees it."""
    if path not in ("", publisher.load(name)[1].app_path):
        with publisher.edit(name) as editing:
            editing.state.app_path = path


def record_read_back(
    publisher: Publisher, name: str, expected: str, engine: str, sighting: Sighting | None, *, counts: bool
) -> Confirmation:
    """`engine` is the address of an engine that serves the card. Only a read-back that `counts` is a miss."""
    _, state = publisher.load(name)
    live, note = _verdict(name, state, engine, sighting)
    misses = _misses(state, sighting, counts=counts)
    if overwritten := _overwritten(publisher, name, state):
        live, note, misses = NOT_SERVED, overwritten, MISSES_UNTIL_ALERT
    note = CardwatchError.of([note, *_key_problems(publisher, name, state)]).note
    found = Confirmation(name, live, one_line(note.text, 500), note.steps)
    known = (found.state, found.note) == (state.live, state.live_note) and engine in ("", state.engine)
    if known and (misses is None or not counts):
        return found
    with publisher.edit(name) as editing:
        # If the card was published again while we looked, what we saw says nothing about the new one.
        if (editing.state.recent_digests[-1], editing.state.unwritten) == (expected, state.unwritten):
            misses = misses if overwritten else _misses(editing.state, sighting, counts=counts)
            _save(publisher, editing, found, engine, misses)
    return found
