"""When an alert that keeps turning is no longer news. An alert turns when it opens, takes another value or ends.

The third turn within ten intervals makes it `flapping`. That is sent once, and then nothing until ten intervals have
passed without a turn. The exception is a value that it never had, after a run of turns among those that it has had.
Another is a value that hits one of our agents for the first time.
"""

from collections.abc import Sequence

from cardwatch.cards.digests import digest_of_value
from cardwatch.changes.change import Change
from cardwatch.store.alerts import Episode

CALM_INTERVALS = 10
TURNS_UNTIL_FLAPPING = 3
_VALUES_REMEMBERED = 64
_REPEATS_BEFORE_A_SURPRISE = 2


def value_of(change: Change) -> str:
    return digest_of_value(change.after)


def is_surprise(episode: Episode, value: str, affects: Sequence[str]) -> bool:
    """Each surprise doubles the run that the next one needs, so no pattern of values makes a stream of messages."""
    if not set(affects) <= set(episode.hit):
        return True
    return value not in episode.values and episode.repeats >= _REPEATS_BEFORE_A_SURPRISE << episode.surprises


def turned(
    episode: Episode, value: str, affects: Sequence[str], now: float, *, told: bool, while_flapping: bool
) -> Episode:
    seen = value in episode.values
    return Episode(
        turns=episode.turns + 1,
        last_turn=now,
        values=episode.values if seen else (*episode.values, value)[-_VALUES_REMEMBERED:],
        repeats=episode.repeats + 1 if seen else 0,
        surprises=episode.surprises + (told and while_flapping),
        told=value if told else episode.told,
        hit=tuple(sorted({*episode.hit, *affects})),
    )


def ceased(episode: Episode, now: float) -> Episode:
    # However long it had been true, it counts as opened and ended, so that coming straight back is flapping.
    return episode._replace(turns=max(episode.turns, 1) + 1, last_turn=now, repeats=episode.repeats + 1)
