"""The tabs about one agent. All that they read, they read in a thread."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from cardwatch.model import PEER, Agent, Revision, Skill, Snapshot
from cardwatch.registry import Registry
from cardwatch.text import shorten
from cardwatch.times import DAY
from cardwatch_tui import drawing
from cardwatch_tui.drawing import card
from cardwatch_tui.drawing.badges import age, badge, http_url
from cardwatch_tui.drawing.document import numbered
from cardwatch_tui.drawing.lines import Layout, Line, message, prose, wrap
from cardwatch_tui.widgets.table import Column
from cardwatch_tui.wording import revision_roles

_LONGEST_DESCRIPTION = 600  # a longer one would push the alerts out of sight; Raw has all of it
_STRIPS = {"last day": (DAY, 48), "last month": (30 * DAY, 30)}


@dataclass
class Subject:
    registry: Registry
    agent: Agent

    @cached_property
    def snapshot(self) -> Snapshot:
        return self.registry.agents.snapshot(self.agent.name)

    @cached_property
    def history(self) -> list[Revision]:
        return self.registry.agents.history(self.agent.name)


class Choice(NamedTuple):
    item: Any = None  # under the cursor of the tab's list
    marked: Any = None  # the identity of the row that it is compared with
    folded: bool = True


@dataclass(frozen=True)
class Tab:
    title: str
    page: Callable[[Subject, Choice], Layout]
    rows: Callable[[Subject], Sequence[Any]] | None = None
    columns: Sequence[Column[Any]] = ()
    identify: Callable[[Any], Hashable] = id


def _overview(subject: Subject, _: Choice) -> Layout:
    registry, agent = subject.registry, subject.agent
    alerts = registry.alerts.of(agent.name) if agent.alert_count else []
    needs = registry.needs.of(agent.name)
    state = None if agent.kind == PEER else registry.owned.state(agent.name)
    enforcement = registry.owned.enforcement().get(agent.name) if state else None
    served_at = registry.engine().address if state else ""
    published_at = served_at and f"{http_url(served_at)}/{agent.name}"
    document = subject.snapshot.card if agent.revision or state else None
    about = shorten(document.description, _LONGEST_DESCRIPTION) if document else "No card has been read yet."

    periods = _STRIPS.items() if agent.kind == PEER and agent.revision else ()
    strips = {label: registry.record.strip(agent.name, *period) for label, period in periods}

    def layout(width: int) -> Iterator[Line]:
        yield from card.title_lines(agent, width)
        yield from prose(about, width, "muted")
        yield from card.alert_lines(alerts, width)
        yield from card.uptime_lines(strips, width)
        yield from drawing.state_lines(state, width, enforcement, published_at) if state else ()
        yield from card.card_lines(document, width) if document else ()
        yield from card.need_lines(needs, width)
        yield from () if state else card.watching_lines(agent, width)

    return layout


def skill_page(subject: Subject, skill: Skill | None) -> Layout:
    snapshot = subject.snapshot
    if skill is None:
        return message("This card lists no skills.")
    schemas = [snapshot.resolve(schema)[0] for schema in (skill.input_schema, skill.output_schema)]
    needs = [need for need in subject.registry.needs.of(subject.agent.name) if need.skill in ("", skill.id)]
    return lambda width: card.skill_lines(snapshot.card, skill, schemas, needs, width)


def _auth(subject: Subject, _: Choice) -> Layout:
    document = subject.snapshot.card
    return lambda width: card.auth_lines(document, width)


def _trust(subject: Subject, _: Choice) -> Layout:
    verdict = subject.snapshot.verdict
    return lambda width: card.trust_lines(subject.agent, verdict, width)


def _lint(subject: Subject, _: Choice) -> Layout:
    findings = subject.registry.documents.lint(subject.agent.name)
    return lambda width: card.finding_lines(findings, width)


class Step(NamedTuple):
    revision: Revision
    standing: str
    approved: bool


def _steps(subject: Subject) -> list[Step]:
    agent = subject.agent
    if agent.kind == PEER:
        standings = {agent.baseline: "baseline", agent.revision: "current"}
    else:
        standings = {subject.registry.owned.state(agent.name).contracts[-1]: "current"}
    return [
        Step(each, standings.get(each.number, ""), revision_roles(agent, each.number)["approved"])
        for each in subject.history
    ]


def _comparison(subject: Subject, choice: Choice) -> Layout:
    if choice.item is None:
        return message("No card has been read yet.")
    registry, name, number = subject.registry, subject.agent.name, choice.item.revision.number
    before = next((each.number for each in subject.history if each.number < number), None)
    other = before if choice.marked in (None, number) else choice.marked
    if other is None:
        return message(f"Revision {number} is the first. Space marks a revision, to compare any other with it.")
    first, second = sorted((other, number))
    hint = "in this list, space marks one to compare with"
    return comparison_page(registry, name, first, second, choice.folded, hint)


def comparison_page(registry: Registry, name: str, first: int, second: int, folded: bool, hint: str = "") -> Layout:
    old, new = (registry.agents.snapshot(name, each) for each in (first, second))
    changes, rows = registry.documents.compare(old, new, name), drawing.snapshot_rows(old, new)
    title = [(f"Revision {first} → {second}", "bold"), (f"   {hint}", "muted")]

    def story(width: int) -> Iterator[Line]:
        return chain(wrap(title, width), drawing.change_lines(changes, width))

    return lambda width: drawing.with_diff(story, f"revision {first} → {second}", rows, width, folded)


def _draft(subject: Subject, choice: Choice) -> Layout:
    draft = subject.registry.owned.draft(subject.agent.name)
    if not draft.differs:
        return message("There is no draft: the file is as published. Press e to edit it.")
    rows = drawing.snapshot_rows(draft.published, draft.contract)
    return lambda width: drawing.draft_lines(draft, rows, width, choice.folded)


def _publications(subject: Subject, _: Choice) -> Layout:
    publications = subject.registry.owned.publications(subject.agent.name)
    return lambda width: drawing.publication_lines(publications, width)


OVERVIEW = Tab("Overview", _overview)
SKILLS = Tab(
    "Skills",
    lambda subject, choice: skill_page(subject, choice.item),
    lambda subject: tuple(subject.snapshot.card.skills_by_id.values())[::-1],
    [
        Column[Skill]("SKILL", 14, lambda skill: [(skill.id, "secondary")], share=1),
        Column[Skill]("DESCRIPTION", 14, lambda skill: [(card.skill_gist(skill), "")], share=5),
    ],
    lambda skill: skill.id,
)
HISTORY = Tab(
    "History",
    _comparison,
    _steps,
    [
        Column[Step]("REV", 4, lambda step: [(str(step.revision.number), "bold")], right=True),
        Column[Step]("", 8, lambda step: [(step.standing, "primary")]),
        Column[Step]("", 8, lambda step: [("approved" if step.approved else "", "success")]),
        Column[Step]("SEEN", 4, lambda step: [(age(step.revision.seen_at), "muted")], right=True),
        Column[Step]("VERSION", 8, lambda step: [(step.revision.version, "")]),
        Column[Step]("LEVEL", 13, lambda step: badge(step.revision.level)),
        Column[Step]("CHANGE", 10, lambda step: [(step.revision.summary, "")], share=1),
    ],
    lambda step: step.revision.number,
)
DRAFT = Tab("Draft", _draft)
RAW = Tab("Raw", lambda subject, _: numbered(subject.snapshot.card.document))
_TRUST, _LINT = Tab("Trust", _trust), Tab("Lint", _lint)

PEER_TABS = (OVERVIEW, SKILLS, Tab("Auth", _auth), _TRUST, _LINT, HISTORY, RAW)
OWNED_TABS = (OVERVIEW, DRAFT, SKILLS, _TRUST, _LINT, HISTORY, Tab("Log", _publications), RAW)
