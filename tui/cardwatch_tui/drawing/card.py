"""The pages about one card."""

from collections.abc import Iterator, Mapping, Sequence

from cardwatch.documents import Json
from cardwatch.fields import Settings
from cardwatch.model import Agent, Alert, Card, Dialect, Finding, Need, Skill, Trust, Verdict
from cardwatch.text import brief, listing, plural
from cardwatch.times import format_duration
from cardwatch_tui.drawing.badges import badge, clock
from cardwatch_tui.drawing.lines import BLANK, Line, facts, fit, heading, joined, prose, width_of, wrap
from cardwatch_tui.drawing.schema import schema_lines
from cardwatch_tui.steps import for_dashboard
from cardwatch_tui.wording import (
    card_facts,
    requirement_words,
    scheme_words,
    skill_traits,
)

_SKILLS_IN_OVERVIEW, _ALERTS_IN_OVERVIEW = 12, 8
# No mark fills its cell, so that one strip stands apart from the next.
_STRIP_LOOKS = {
    "up": ("▆", "success"),
    "degraded": ("▂", "warning"),
    "down": ("×", "error bold"),
    "not watched": ("·", "muted"),
}
_TRUST_MEANINGS = {
    Trust.VERIFIED: "The signature holds, and covers all that matters on the card.",
    Trust.PARTIAL: "The signature holds, but leaves meaningful content out.",
    Trust.UNSIGNED: "The card carries no signature, so only the connection vouches for it.",
    Trust.INVALID: "The signature does not hold: the card is not what was signed.",
    Trust.UNKNOWN_KEY: "The card is signed by a key that is not among those we know.",
    Trust.KEYS_UNREACHABLE: "The keys cannot be fetched, so the signature cannot be checked.",
}


def title_lines(agent: Agent, width: int) -> Iterator[Line]:
    title = [(agent.title or agent.name, "bold"), (f" {agent.version}" if agent.version else "", "muted")]
    yield from wrap(joined([title, badge(agent.status), badge(agent.trust)], "   "), width)
    yield from prose(for_dashboard(agent.problem_note), width, "error")


def need_words(need: Need) -> str:
    terms = [
        need.version and f"version {need.version}",
        need.scopes and f"holds {' '.join(need.scopes)}",
        need.binding,
        *need.capabilities,
        need.samples and plural(len(need.samples), "sample"),
    ]
    return ", ".join(str(term) for term in terms if term)


def need_lines(needs: Sequence[Need], width: int) -> Iterator[Line]:
    if needs:
        yield from heading("Needed by", width)
    for need in needs:
        uses = f" uses {need.skill or 'any skill'}  "
        yield from wrap([(need.agent, "bold"), (uses, ""), (need_words(need), "muted")], width)
        if need.problem:
            yield from wrap([(f"broken: {need.problem}", "error")], width)


def alert_lines(alerts: Sequence[Alert], width: int) -> Iterator[Line]:
    if alerts:
        yield from heading("Open alerts", width, "v shows them")
    for alert in alerts[:_ALERTS_IN_OVERVIEW]:
        level = [*badge(alert.change.level), ("  ", "")]
        yield from wrap([(alert.change.summary, "")], width, level)
        if alert.affects:
            yield from wrap([(f"hits {listing(alert.affects)}", "warning")], width, fit(BLANK, width_of(level)))
    if more := len(alerts[_ALERTS_IN_OVERVIEW:]):
        yield [(f"and {more:,} more", "muted")]


def uptime_lines(strips: Mapping[str, Sequence[str]], width: int) -> Iterator[Line]:
    if strips:
        legend = joined([look, (f" {state}", "muted")] for state, look in _STRIP_LOOKS.items())
        yield from heading("Uptime", width, "L shows the timeline, R the report")
        rows = [(label, [_STRIP_LOOKS[state] for state in states]) for label, states in strips.items()]
        yield from facts([*rows, ("", legend)], width, 12)


def skill_gist(skill: Skill) -> str:
    return " ".join((skill.description or skill.name)[:500].split())


def card_lines(card: Card, width: int) -> Iterator[Line]:
    yield from heading("Tools" if card.dialect == Dialect.MCP else "Skills", width, f"{len(card.skills):,}")
    shown = card.skills[:_SKILLS_IN_OVERVIEW]
    names = min(max((len(skill.id) for skill in shown), default=0), width // 3)
    for skill in shown:
        mark = "  (extended) " if skill.extended else "  "
        yield fit([*fit([(skill.id, "secondary")], names), (mark, "muted"), (skill_gist(skill), "")], width)
    if more := len(card.skills) - len(shown):
        yield [(f"and {more:,} more under Skills", "muted")]
    yield from heading("Card", width, card.dialect)
    (label, availability), *others = card_facts(card)
    yield from facts([(label, [(availability, "warning" if card.availability.degraded else "")]), *others], width, 14)


def levels_words(settings: Settings) -> str:
    return " ".join(f"{rule}={level}" for rule, level in settings.levels.items())


def watching_lines(agent: Agent, width: int) -> Iterator[Line]:
    settings = agent.settings
    accepted = "accepted" if agent.baseline == agent.revision else f"the baseline is {agent.baseline}"
    yield from heading("Watching", width)
    yield from facts(
        [
            ("address", agent.address),
            ("polled", "not while paused" if settings.paused else f"every {format_duration(settings.interval)}"),
            ("revision", f"{agent.revision}; {accepted}" if agent.revision else ""),
            ("changed", clock(agent.changed_at) if agent.changed_at else ""),
            ("labels", ", ".join(settings.labels)),
            ("timeout", format_duration(settings.timeout) if settings.timeout else ""),
            ("credentials", ", ".join(settings.headers)),
            ("credentials", settings.oauth and f"OAuth, as {settings.client_id} at {settings.oauth}"),
            ("credentials", settings.aws_sigv4 and f"AWS SigV4 for {settings.aws_sigv4}"),
            ("certificate", f"until {clock(agent.certificate_expires)}" if agent.certificate_expires else ""),
            ("client cert", settings.cert),
            ("ignoring", ", ".join(settings.ignore)),
            ("rule levels", levels_words(settings)),
        ],
        width,
        14,
    )


def skill_lines(card: Card, skill: Skill, schemas: Sequence[Json], needs: Sequence[Need], width: int) -> Iterator[Line]:
    """`schemas` are its input and output schemas, with references resolved."""
    name = [(skill.name, "")] if skill.name not in ("", skill.id) else BLANK
    yield from wrap(joined([[(skill.id, "bold")], name, [(" · ".join(skill_traits(card, skill)), "muted")]]), width)
    yield from prose(skill.description, width)
    for title, schema, modes in zip(("Input", "Output"), schemas, (skill.input_modes, skill.output_modes), strict=True):
        yield from heading(title, width, ", ".join(modes))
        yield from prose("The card gives no schema.", width, "muted") if schema is None else schema_lines(schema, width)
    ending = skill.deprecation
    details = [
        ("auth", requirement_words(card, skill.requirements or card.requirements)),
        ("takes about", f"{skill.typical_seconds:g} s" if skill.typical_seconds else ""),
        ("ends", f"{ending.sunset or 'at no stated date'} {ending.successor}" if ending else ""),
        ("tags", ", ".join(skill.tags)),
        *(("example", example) for example in skill.examples),
        *(("also holds", f"{path}: {brief(value)}") for path, value in skill.unknown.items()),
    ]
    yield from heading("Details", width)
    yield from facts(details, width)
    yield from need_lines(needs, width)


def auth_lines(card: Card, width: int) -> Iterator[Line]:
    callers = [
        ("callers need", requirement_words(card, card.requirements)),
        ("audience", card.audience),
        *(("issuer", issuer) for issuer in card.issuers),
    ]
    yield from facts(callers, width, 14)
    for scheme in card.schemes.values():
        yield from heading(scheme.name, width, "scheme")
        yield from facts([("kind", scheme_words(scheme)), ("issuer", scheme.issuer_url)], width, 14)
        for flow in scheme.flows:
            steps = [
                ("flow", f"{flow.name} (PKCE required)" if flow.pkce_required else flow.name),
                ("authorize at", flow.authorization_url),
                ("token from", flow.token_url),
                ("scopes", " ".join(flow.scopes)),
            ]
            yield from facts(steps, width, 14)
        yield from facts((("also names", url) for url in scheme.other_urls), width, 14)
    if own := [skill for skill in card.skills if skill.requirements]:
        yield from heading("Skills with needs of their own", width)
        for skill in own:
            yield from wrap([(f"{skill.id}  ", "secondary"), (requirement_words(card, skill.requirements), "")], width)


def trust_lines(agent: Agent, verdict: Verdict, width: int) -> Iterator[Line]:
    yield from wrap([(_TRUST_MEANINGS[verdict.trust], "")], width, [*badge(verdict.trust), ("  ", "")])
    yield BLANK
    yield from facts(
        [
            ("problem", [(verdict.problem, "error")] if verdict.problem and verdict.trust != Trust.PARTIAL else ""),
            *(
                ("signed by", [(f"{kid}  ", ""), ("" if thumb == kid else thumb, "muted")])
                for thumb, kid in verdict.signers.items()
            ),
            *(("claims key", kid) for kid in verdict.claimed if kid not in verdict.signers.values()),
            ("signed form", verdict.recipe),
            ("only keys", agent.settings.jwks),
            ("policy", "a signature is required" if agent.settings.require_signature else ""),
        ],
        width,
    )
    if verdict.unsigned_paths:
        yield from heading("Unsigned paths", width, "the signature does not cover these")
        for path in verdict.unsigned_paths:
            yield from wrap([(path, "warning")], width, [("• ", "muted")])


def finding_lines(findings: Sequence[Finding], width: int) -> Iterator[Line]:
    if not findings:
        yield [("✓ Nothing to report about this card.", "success")]
    for each in findings:
        yield from wrap([(each.message, "")], width, fit(badge(each.severity), 11))
        yield from wrap([(f"{each.rule}  {each.path}", "muted")], width, fit(BLANK, 11))
