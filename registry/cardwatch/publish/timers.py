"""What time alone changes about an owned card: a degrade ends, an old major sets, a key is rotated or retired."""

from cardwatch.publish.publisher import ENGINE, Publisher
from cardwatch.publish.state import OwnedState


def _due(state: OwnedState, rotation: float, now: float) -> list[str]:
    checks = {
        "a degrade ended": any(each.until and each.until <= now for each in state.degrades.values()),
        "an old major reached its sunset": any(each.sunset <= now for each in state.old_majors.values()),
        "an old key retired": any(each.signs_until and each.signs_until <= now for each in state.keys),
        "the key was due to rotate": bool(state.keys) and state.keys[0].created + rotation <= now,
    }
    return [what for what, due in checks.items() if due]


def run_card_timers(publisher: Publisher, name: str, state: OwnedState, now: float) -> None:
    rotation = publisher.config.key_rotation
    if due := _due(state, rotation, now):
        with publisher.republishing(name, "timer", "; ".join(due), ENGINE) as editing:
            state = editing.state
            state.degrades = {by: each for by, each in state.degrades.items() if not each.until or each.until > now}
            state.old_majors = {path: each for path, each in state.old_majors.items() if each.sunset > now}
            state.keys = [each for each in state.keys if not each.signs_until or each.signs_until > now]
            if state.keys and state.keys[0].created + rotation <= now:
                from cardwatch.trust.jws import PrivateKey

                publisher.add_key(editing, PrivateKey.generate())
