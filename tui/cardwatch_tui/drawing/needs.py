"""A row of the Needs view, and its detail."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from cardwatch.model import Alert, Need, NeedState, Unwatched
from cardwatch.text import listing, plural
from cardwatch.times import rough_duration
from cardwatch_tui.drawing.badges import look
from cardwatch_tui.drawing.card import alert_lines, need_words, title_lines
from cardwatch_tui.drawing.document import json_lines
from cardwatch_tui.drawing.lines import Line, facts, heading, wrap

_LOOKS = {
    "broken": ("≠", "error bold"),
    "hit upstream": ("↯", "warning"),
    "stale card": ("◷", "warning"),
    "not watched": ("?", "warning"),
    "checking": ("…", "muted"),
}


@dataclass(slots=True)
class Link:
    """A need, or a call to an endpoint that is not watched."""

    need: Need
    about: NeedState | Unwatched
    alerts: Sequence[Alert] = ()  # the open ones that hit this need, worst first
    checked: bool = True  # False until the need has been held against its peer's card
    standing: tuple[tuple[int, int], str] = field(init=False)
    words: str = field(init=False)  # that a filter looks in

    def __post_init__(self) -> None:
        need, self.standing = self.need, self._standing()
        self.words = f"{need.agent} {need.peer} {need.skill} {self.health} {need.source}".casefold()

    def _standing(self) -> tuple[tuple[int, int], str]:
        """How urgent it is, lowest first, and the word for that."""
        state, level = self.about, self.alerts[0].change.level if self.alerts else None
        if isinstance(state, Unwatched):
            return (4, 0), "not watched"
        if not self.checked:
            return (5, 0), "checking"
        if state.problem and level != "security":
            return (0, 1), "broken"
        if level:
            return (0, level.rank), level
        if state.outage not in ("", state.peer.name):
            return (1, 0), "hit upstream"
        if state.peer.status != "ok":
            return (2, state.peer.urgency[1]), state.peer.status
        return ((3, 0), "stale card") if state.stale else ((5, 0), "ok")

    @property
    def health(self) -> str:
        return self.standing[1]

    @property
    def look(self) -> tuple[str, str]:
        return _LOOKS.get(self.health) or look(self.health)

    @property
    def calls(self) -> int:
        return self.about.calls if isinstance(self.about, Unwatched) else self.about.count


def callers_by_peer(links: Iterable[Link]) -> dict[str, list[str]]:
    callers = defaultdict(list)
    for link in links:
        callers[link.need.peer].append(link.need.agent)
    return callers


def reached_through(agent: str, callers: Mapping[str, Sequence[str]]) -> list[str]:
    """Our agents that need this one, directly or through others; nearest first."""
    reached, known = [agent], {agent}
    for name in reached:
        new = [each for each in dict.fromkeys(callers.get(name, ())) if each not in known]
        reached += new
        known.update(new)
    return reached[1:]


def _seen(link: Link) -> str:
    last = link.about.last
    return f"{plural(link.calls, 'call')}, the last {rough_duration(time.time() - last)} ago" if last else ""


def link_lines(link: Link, reached: Sequence[str], width: int) -> Iterator[Line]:
    need, state = link.need, link.about
    if isinstance(state, Unwatched):
        yield from wrap([(f"{need.agent} calls {state.endpoint}, and no watched card names it.", "warning")], width)
        yield from facts([("seen", _seen(link)), ("next", "W watches its agent; x forgets these calls")], width)
        return
    yield from title_lines(state.peer, width)
    for remark in state.remarks:
        yield from wrap([(remark, "warning")], width)
    if state.successor is not None:
        yield from wrap(
            [("m", "primary bold"), (f" moves its needs to {state.successor or 'another skill'}", "")], width
        )
    yield from alert_lines(link.alerts, width)
    yield from heading("Need", width, "no open alert hits it" if link.checked and not link.alerts else "")
    terms = [
        ("our agent", need.agent),
        ("uses", need.skill or "any skill"),
        ("terms", need_words(need)),
        ("source", need.source),
        ("seen", _seen(link)),
        ("also hit" if state.outage else "reaches", listing(reached, 20)),
    ]
    yield from facts(terms, width)
    for sample in need.samples:
        yield from heading("Sample request", width)
        yield from json_lines(sample, width)
