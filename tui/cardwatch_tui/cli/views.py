"""Agents and cards as the commands show them, in JSON and in text."""

import time
from collections.abc import Sequence
from dataclasses import asdict

from cardwatch.documents import JsonObject
from cardwatch.model import Agent, Requirement, Skill, Snapshot, declares_extended
from cardwatch.times import iso, rough_duration
from cardwatch_tui.cli.output import BOLD, say, say_json, say_table
from cardwatch_tui.steps import for_commands
from cardwatch_tui.wording import card_facts, skill_traits


def agent_json(agent: Agent) -> JsonObject:
    shown = ("name", "kind", "status", "address", "version", "title", "dialect", "trust", "revision", "baseline")
    return {name: getattr(agent, name) for name in shown} | {
        "problem": for_commands(agent.problem_note),
        "copy_age": agent.copy_age,
        "certificate_expires": iso(agent.certificate_expires) if agent.certificate_expires else None,
        "skills": agent.skill_count,
        "alerts": agent.alert_count,
        "level": agent.worst_level,
        "labels": agent.settings.labels,
        "changed_at": iso(agent.changed_at) if agent.changed_at else None,
    }


def say_agents(agents: Sequence[Agent], as_json: bool) -> None:
    if as_json:
        say_json(map(agent_json, agents))
        return
    now = time.time()
    rows = (
        (
            a.name,
            a.kind,
            a.status,
            a.worst_level,
            a.version,
            a.trust,
            a.skill_count,
            a.changed_at and rough_duration(now - a.changed_at),
            for_commands(a.problem_note) or a.address,
        )
        for a in agents
    )
    say_table(
        ("NAME", "KIND", "STATUS", "ALERT", "VERSION", "TRUST", "SKILLS", "CHANGED", "ADDRESS OR PROBLEM"),
        rows,
        clip=True,
        spare=("CHANGED", "SKILLS", "KIND", "TRUST", "VERSION"),
    )


def _requirements_json(requirements: Sequence[Requirement]) -> list[JsonObject]:
    return [{scheme: sorted(scopes) for scheme, scopes in each.items()} for each in requirements]


def _skill_json(skill: Skill, snapshot: Snapshot) -> JsonObject:
    plain = ("id", "name", "description", "tags", "examples", "input_modes", "output_modes", "mode", "typical_seconds")
    return {
        name: getattr(skill, name) for name in (*plain, "requires_approval", "idempotent", "extended", "unknown")
    } | {
        "input_schema": snapshot.resolve(skill.input_schema)[0],
        "output_schema": snapshot.resolve(skill.output_schema)[0],
        "requirements": _requirements_json(skill.requirements),
        "deprecation": asdict(skill.deprecation) if skill.deprecation else None,
    }


def card_outline(name: str, snapshot: Snapshot) -> JsonObject:
    card = snapshot.card
    return {
        "name": name,
        "title": card.name,
        "dialect": card.dialect,
        "version": card.version,
        "available": card.availability.available,
        "trust": snapshot.verdict.trust,
        "endpoints": [asdict(each) for each in card.endpoints],
        "skills": [{"id": skill.id} for skill in card.skills],
    }


def card_json(name: str, snapshot: Snapshot) -> JsonObject:
    card = snapshot.card
    plain = "description provider links other_urls capabilities audience issuers limits unknown"
    return card_outline(name, snapshot) | {
        **{member: getattr(card, member) for member in plain.split()},
        "availability": asdict(card.availability),
        "deprecation": asdict(card.deprecation) if card.deprecation else None,
        "extended": "seen" if snapshot.extended else "unseen" if declares_extended(card) else None,
        "unsigned_paths": snapshot.verdict.unsigned_paths,
        "skills": [_skill_json(skill, snapshot) for skill in card.skills],
        "schemes": [asdict(each) for each in card.schemes.values()],
        "requirements": _requirements_json(card.requirements),
        "extensions": [asdict(each) for each in card.extensions],
    }


def say_card(
    name: str, snapshot: Snapshot, certificate_expires: float | None = None, extended_failed: bool = False
) -> None:
    card, verdict = snapshot.card, snapshot.verdict
    inside = snapshot.extended.verdict if snapshot.extended else None
    say(f"{card.name or name} {card.version}".strip(), style=BOLD)
    facts = [
        ("source", name),
        ("dialect", card.dialect),
        ("about", card.description),
        ("trust", f"{verdict.trust}: {verdict.problem}" if verdict.problem else verdict.trust),
        ("certificate", f"expires {iso(certificate_expires)}" if certificate_expires else ""),
        *card_facts(card, lambda unseen: "it could not be fetched" if extended_failed else for_commands(unseen)),
        ("extended trust", f"{inside.trust}: {inside.problem}".removesuffix(": ") if inside else ""),
    ]
    say_table((), (fact for fact in facts if fact[1]), indent="  ", clip=True)
    if card.skills:
        say()
        rows = (
            (skill.id, ", ".join(skill_traits(card, skill)), " ".join(skill.description.split()))
            for skill in card.skills
        )
        say_table(("SKILL", "TRAITS", "DESCRIPTION"), rows, indent="  ", clip=True)
