"""Parts of a card in plain words, the same in the commands and the dashboard. The results still hold a peer's text."""

from collections.abc import Callable, Sequence

from cardwatch.errors import Note
from cardwatch.model import (
    PEER,
    Agent,
    Card,
    Change,
    Dialect,
    Endpoint,
    Requirement,
    Scheme,
    Skill,
    WholeCard,
    unseen_extended,
)
from cardwatch.text import plural
from cardwatch_tui.steps import for_dashboard


def _availability_words(card: Card) -> str:
    state = card.availability
    parts = ["yes" if state.available else "no"]
    parts += [f"withdrawn: {', '.join(state.withdrawn)}"] if state.withdrawn else []
    parts += [f"draining {each.url}" for each in state.drained]
    parts += filter(None, (state.reason, state.until and f"until {state.until}"))
    if card.deprecation:
        parts.append(f"deprecated, ends {card.deprecation.sunset or 'at no stated date'}")
    return "; ".join(parts)


def _endpoint_words(endpoint: Endpoint) -> str:
    how = " ".join(
        filter(None, (endpoint.binding, endpoint.protocol_version, endpoint.tenant and f"tenant {endpoint.tenant}"))
    )
    return f"{endpoint.url} ({how})" if how else endpoint.url


def scheme_words(scheme: Scheme) -> str:
    place = f" in {scheme.location or 'header'} {scheme.parameter}" if scheme.parameter else ""
    return (scheme.kind or scheme.name) + place


def requirement_words(card: Card, requirements: Sequence[Requirement]) -> str:
    def credential(name: str, scopes: frozenset[str]) -> str:
        words = scheme_words(card.schemes.get(name, Scheme(name, "")))
        return f"{words} ({' '.join(sorted(scopes))})" if scopes else words

    alternatives = [" and ".join(credential(*item) for item in each.items()) or "none" for each in requirements]
    return " or ".join(alternatives) or "none required"


def _extended_words(card: Card, words: Callable[[Note], str]) -> str:
    if isinstance(card, WholeCard):
        return f"seen; it adds {plural(sum(skill.extended for skill in card.skills), 'skill')}"
    return words(note) if (note := unseen_extended(card)) else ""


def card_facts(card: Card, words: Callable[[Note], str] = for_dashboard) -> list[tuple[str, str]]:
    """Each with its label. A fact that the card does not state is empty."""
    return [
        ("available", _availability_words(card)),
        *(("endpoint", _endpoint_words(each)) for each in card.endpoints),
        *(("also names", url) for url in card.other_urls),
        ("auth", "" if card.dialect == Dialect.MCP else requirement_words(card, card.requirements)),
        ("extended card", _extended_words(card, words)),
        ("audience", card.audience),
        ("issuers", ", ".join(card.issuers)),
        ("capabilities", ", ".join(flag for flag, on in card.capabilities.items() if on)),
        *(("extension", f"{each.uri} (required)" if each.required else each.uri) for each in card.extensions),
        ("limits", ", ".join(f"{value:.10g} {limit}" for limit, value in card.limits.items())),
        ("provider", card.provider),
        *card.links.items(),
        ("also holds", ", ".join(card.unknown)),
    ]


def skill_traits(card: Card, skill: Skill) -> list[str]:
    traits = {
        "extended": skill.extended,
        skill.mode: skill.mode and not skill.is_tool,
        "task": skill.is_tool and skill.mode == "async",
        "read-only": skill.hints.read_only,
        "destructive": skill.is_tool and "destroy data" in skill.hints.risks,
        "schema": skill.input_schema is not None or skill.output_schema is not None,
        "approval": skill.requires_approval,
        "idempotent": skill.idempotent,
        "deprecated": skill.deprecation,
        requirement_words(card, skill.requirements): skill.requirements,
    }
    return [trait for trait, holds in traits.items() if holds]


def added_words(change: Change) -> str:
    """The text that a card gained for a model, where the summary had room for only part of it."""
    return change.after if change.rule == "text-for-model" and not change.summary.endswith(change.after) else ""


def revision_roles(agent: Agent, number: int) -> dict[str, bool]:
    """The baseline follows harmless edits by itself; the approved revision is the last that a person vouched for."""
    return {
        "current": number == agent.revision,
        "baseline": number == agent.baseline,
        "approved": agent.kind == PEER and number == agent.approved,
    }
