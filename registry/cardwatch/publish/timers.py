"""What time alone changes about an owned card: a degrade or an old major ends, or a key is rotated or retired."""

import math

from cardwatch.publish.keyring import read_or_generate
from cardwatch.publish.publisher import Publisher
from cardwatch.publish.state import OwnedState
from cardwatch.system.users import ENGINE


def _ends(state: OwnedState) -> list[tuple[float, str]]:
    return [
        *((each.until, "a degrade ended") for each in state.degrades.values() if each.until),
        *((each.sunset, f"{path} reached its sunset") for path, each in state.old_majors.items()),
    ]


def _key_events(state: OwnedState, rotation: float) -> list[tuple[float, str]]:
    return [
        *((each.created + rotation, "the key was due to rotate") for each in state.keys[:1]),
        *((each.signs_until, "an old key retired") for each in state.keys if each.signs_until),
    ]


def _due(events: list[tuple[float, str]], now: float) -> str:
    return "; ".join(dict.fromkeys(what for when, what in events if when <= now))


def next_timer(state: OwnedState, rotation: float) -> float:
    return min((when for when, _ in _ends(state) + _key_events(state, rotation)), default=math.inf)


def run_card_timers(publisher: Publisher, name: str) -> None:
    """Two transactions, so that a key that cannot be written never keeps a degrade from ending."""
    now, rotation = publisher.store.now(), publisher.config.key_rotation
    if next_timer(publisher.load(name)[1], rotation) > now:
        return
    with publisher.edit(name) as editing:
        if reason := _due(_ends(editing.state), now):
            publisher.sign_and_write(editing, "timer", reason, ENGINE, urgent=True)  # this leaves out what has ended
    with publisher.edit(name) as editing:
        state = editing.state
        if reason := _due(_key_events(state, rotation), now):
            state.keys = [each for each in state.keys if not each.signs_until or each.signs_until > now]
            if state.keys[0].created + rotation <= now:
                publisher.add_key(editing, read_or_generate(now))
            publisher.sign_and_write(editing, "timer", reason, ENGINE)
